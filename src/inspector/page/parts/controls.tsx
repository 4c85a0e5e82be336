import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId, useLayoutEffect, useRef } from "preact/hooks";
import { Icon, type IconName } from "./icon.js";

interface ButtonProps {
  icon?: IconName;
  /** The tooltip, and also the accessible name if the button has no text. */
  label?: string;
  shortcut?: string;
  tone?: "primary" | "quiet" | "good" | "bad";
  disabled?: boolean;
  /** Each click of a double click counts, and so does a key that is held. */
  repeats?: boolean;
  onClick(): void;
  children?: ComponentChildren;
}

export function Button({ icon, label, shortcut, tone, repeats, children, ...rest }: ButtonProps): VNode {
  return (
    <button
      type="button"
      class={`button ${tone ?? (children ? "" : "quiet")}`}
      title={label && (shortcut ? `${label} (${shortcut})` : label)}
      aria-label={children ? undefined : label}
      aria-keyshortcuts={shortcut}
      data-repeats={repeats}
      {...rest}
    >
      {icon && <Icon name={icon} />}
      {children && <span>{children}</span>}
    </button>
  );
}

interface ChoiceProps<Value> {
  /** Each value, with its label. */
  options: [Value, string][];
  value: Value;
  /** The key that selects the next option. */
  shortcut?: string;
  onChange(value: Value): void;
}

export function Choice<Value>({ options, value, shortcut, onChange }: ChoiceProps<Value>): VNode {
  const next = (options.findIndex(([each]) => each === value) + 1) % options.length;
  return (
    <div class="choice">
      {options.map(([each, label], index) => (
        <button
          type="button"
          key={label}
          aria-pressed={each === value}
          aria-keyshortcuts={index === next ? shortcut : undefined}
          onClick={() => onChange(each)}
        >
          {label}
        </button>
      ))}
    </div>
  );
}

interface SearchBoxProps {
  label: string;
  shortcut?: string;
  value: string;
  onChange(value: string): void;
}

/** Down, Enter and Escape move the focus to the list that this box filters, which is the next list in the page. */
export function SearchBox({ label, shortcut, value, onChange }: SearchBoxProps): VNode {
  const input = useRef<HTMLInputElement>(null);
  // The value comes back through the URL, possibly late, and must not overwrite what was typed since.
  useEffect(() => {
    if (input.current && (value === "" || document.activeElement !== input.current)) input.current.value = value;
  }, [value]);
  const onKeyDown = (event: KeyboardEvent): void => {
    const field = event.target as HTMLInputElement;
    if (!["ArrowDown", "Enter", "Escape"].includes(event.key) || event.isComposing) return;
    if (event.key === "Escape" && field.value !== "") {
      field.value = "";
      onChange("");
    } else if (event.key === "Escape") field.closest("dialog")?.close();
    event.preventDefault();
    field.blur();
    const follows = (list: Element): number =>
      field.compareDocumentPosition(list) & Node.DOCUMENT_POSITION_FOLLOWING;
    [...document.querySelectorAll<HTMLElement>("[role=listbox]")].find(follows)?.focus();
  };
  return (
    <label class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        placeholder={label}
        aria-label={label}
        aria-keyshortcuts={shortcut}
        spellcheck={false}
        onInput={(event) => onChange(event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      {shortcut && <kbd>{shortcut}</kbd>}
    </label>
  );
}

interface DialogProps {
  title: string;
  onClose(): void;
  children: ComponentChildren;
}

export function Dialog({ title, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    dialog.current?.showModal();
    dialog.current?.querySelector("input")?.focus();
  }, []);
  // The backdrop counts as the dialog. The second press of the double click that opened it must not close it.
  const onMouseDown = ({ target, detail }: MouseEvent): void => {
    if (target === dialog.current && detail < 2) dialog.current?.close();
  };
  return (
    <dialog ref={dialog} aria-labelledby={id} onMouseDown={onMouseDown} onClose={onClose}>
      <header>
        <h2 id={id}>{title}</h2>
        <Button icon="close" label="Close" onClick={() => dialog.current?.close()} />
      </header>
      {children}
    </dialog>
  );
}
