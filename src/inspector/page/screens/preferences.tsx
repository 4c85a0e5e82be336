import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Button, Dialog } from "../parts/controls.js";
import { saveChoice, savedChoice } from "../saved.js";

export function restoreTheme(): void {
  document.documentElement.style.colorScheme = savedChoice("theme");
}

/** Switching back to the system's theme makes the page follow the system again. */
export function ThemeButton(): VNode {
  const flip = (): void => {
    const { style } = document.documentElement;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const chosen = (style.colorScheme || system) === "dark" ? "light" : "dark";
    style.colorScheme = chosen === system ? "" : chosen;
    saveChoice("theme", style.colorScheme);
  };
  return <Button icon="theme" label="Light or dark" shortcut="t" onClick={flip} />;
}

const KEYS: [keys: string, does: string][] = [
  ["1 2 3 4", "Files, changes, space, details"],
  ["[ ]", "The parent snapshot, the first child"],
  ["s l", "Go to the snapshots, to the list"],
  ["↑ ↓ j k", "Move in a list"],
  ["Enter →", "Open"],
  ["←", "Go up one folder"],
  ["Esc", "Close the preview, leave a search"],
  ["/ f", "Search paths, filter snapshots"],
  ["a", "Files or state"],
  ["c", "Compare with another snapshot"],
  ["d z", "Download the file, the folder as zip"],
  ["v", "Verify"],
  ["o", "Open an image"],
  ["t", "Light or dark"],
];

export function Shortcuts(): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button icon="keys" label="Keyboard shortcuts" shortcut="?" onClick={() => setOpen(true)} />
      {isOpen && (
        <Dialog title="Keyboard shortcuts" onClose={() => setOpen(false)}>
          <dl class="shortcuts">
            {KEYS.map(([keys, does]) => (
              <div key={keys}>
                <dt>{does}</dt>
                <dd>
                  {keys.split(" ").map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}
                </dd>
              </div>
            ))}
          </dl>
        </Dialog>
      )}
    </>
  );
}
