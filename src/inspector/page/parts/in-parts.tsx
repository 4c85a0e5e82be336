import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { number } from "../../../display/text.js";
import { Button } from "./controls.js";

interface InPartsProps<Item> {
  items: readonly Item[];
  /** How many items are shown at first, and added by each click. */
  step: number;
  children(item: Item, index: number): ComponentChildren;
}

/**
 * Shows rows in pages, for rows that cannot be virtualized because they wrap or the browser must search and select
 * them.
 */
export function InParts<Item>({ items, step, children: render }: InPartsProps<Item>): VNode {
  const [shown, setShown] = useState(step);
  return (
    <>
      {items.slice(0, shown).map(render)}
      {items.length > shown && (
        <div class="more">
          <Button repeats onClick={() => setShown(shown + step)}>
            Show more ({number(items.length - shown)} left)
          </Button>
        </div>
      )}
    </>
  );
}
