/** A virtualized list of any length: only the visible rows are in the DOM. */
import { elementScroll, observeElementOffset, observeElementRect, Virtualizer } from "@tanstack/virtual-core";
import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";

interface ListProps<Item> {
  label: string;
  items: readonly Item[];
  rowHeight: number;
  row(item: Item, index: number): ComponentChildren;
  /** The index of the row that is shown as selected, or -1. The cursor goes there. */
  selected: number;
  /** Where the cursor goes if none is selected. */
  start?: number;
  /** When this value changes, the list counts as new and the cursor is reset. */
  identity?: string;
  shortcut?: string;
  /** Called on a click or Enter. */
  onOpen(item: Item): void;
  onMove?(item: Item): void;
  onBack?(): void;
  /** Shown when there are no rows. */
  children?: ComponentChildren;
}

function useRows(count: number, rowHeight: number) {
  const scroller = useRef<HTMLDivElement>(null);
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  const options = {
    count,
    overscan: 8,
    estimateSize: () => rowHeight,
    getScrollElement: () => scroller.current,
    scrollToFn: elementScroll,
    observeElementRect,
    observeElementOffset,
    onChange: () => redraw(undefined),
  };
  const [rows] = useState(() => new Virtualizer<HTMLDivElement, HTMLElement>(options));
  rows.setOptions(options);
  useLayoutEffect(() => rows._didMount(), [rows]);
  useLayoutEffect(() => rows._willUpdate());
  return { scroller, rows };
}

export function List<Item>(props: ListProps<Item>): VNode {
  const { items, rowHeight, selected, start = 0, identity } = props;
  const { scroller, rows } = useRows(items.length, rowHeight);
  const [wanted, setCursor] = useState(0);
  const cursor = Math.min(wanted, items.length - 1);
  const id = useId();

  const moveTo = (index: number): void => {
    const box = scroller.current as HTMLDivElement;
    const [least, most] = [(index + 1) * rowHeight - box.clientHeight, index * rowHeight];
    const near = Math.min(most, Math.max(least, box.scrollTop));
    // A small move scrolls as little as possible. A jump centres the row, to show its surroundings.
    box.scrollTop = Math.abs(near - box.scrollTop) > 2 * rowHeight ? (least + most) / 2 : near;
    setCursor(index);
  };
  useLayoutEffect(() => moveTo(Math.max(0, selected < 0 ? start : selected)), [identity, start]);
  useLayoutEffect(() => void (selected >= 0 && moveTo(selected)), [selected]);

  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const page = Math.floor((scroller.current as HTMLDivElement).clientHeight / rowHeight) - 1;
    const steps: Record<string, number> = {
      ArrowDown: 1,
      j: 1,
      ArrowUp: -1,
      k: -1,
      PageDown: page,
      PageUp: -page,
      End: items.length,
      Home: -items.length,
    };
    const step = steps[event.key];
    const index = Math.max(0, Math.min(cursor + (step ?? 0), items.length - 1));
    const item = items[index];
    if (props.onBack && ["ArrowLeft", "Backspace"].includes(event.key)) props.onBack();
    else if (item === undefined) return;
    else if (["Enter", "ArrowRight"].includes(event.key)) props.onOpen(item);
    else if (step === undefined) return;
    else {
      moveTo(index);
      props.onMove?.(item);
    }
    event.preventDefault();
  };

  const onClick = ({ target }: MouseEvent): void => {
    const row = (target as Element).closest<HTMLElement>("a, [role=option]");
    const item = items[Number(row?.dataset.index)];
    if (item !== undefined) props.onOpen(item);
  };

  return (
    <div
      ref={scroller}
      class="list"
      role="listbox"
      tabIndex={0}
      aria-label={props.label}
      aria-keyshortcuts={props.shortcut}
      aria-activedescendant={cursor < 0 ? undefined : `${id}-${cursor}`}
      onKeyDown={onKeyDown}
      onClick={onClick}
    >
      {items.length === 0 && props.children}
      <div class="rows" style={{ height: `${rows.getTotalSize()}px` }}>
        {rows.getVirtualItems().map(({ index, start: top }) => (
          // biome-ignore lint/a11y/useFocusableInteractive: the list keeps the focus, and names its active row
          <div
            key={index}
            id={`${id}-${index}`}
            class={index === cursor ? "row cursor" : "row"}
            role="option"
            aria-selected={index === selected}
            aria-posinset={index + 1}
            aria-setsize={items.length}
            data-index={index}
            style={{ top: `${top}px`, height: `${rowHeight}px` }}
          >
            {props.row(items[index] as Item, index)}
          </div>
        ))}
      </div>
    </div>
  );
}
