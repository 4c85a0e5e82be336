import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { number } from "../../../display/text.js";
import { Button } from "./controls.js";

interface InPartsProps<Item> {
  items: readonly Item[];
  /** How many are shown at first, and are added on each request. */
  step: number;
  children(item: Item, index: number): ComponentChildren;
}

/** For rows that must really be in the page, because they wrap, or are to be found and selected by the browser. */
export function InParts<Item>({ items, step, children: render }: InPartsProps<Item>): VNode {
  const [shown, setShown] = useState(step);
  return (
    <>
      {items.slice(0, shown).map(render)}
      {items.length > shown && (
        <div class="more">
          <Button onClick={() => setShown(shown + step)}>Show more ({number(items.length - shown)} left)</Button>
        </div>
      )}
    </>
  );
}
