/** How many lines each change adds and deletes. */

import { bytes, counted, number } from "../../display/text.js";
import type { Change } from "../../index.js";
import { style } from "../terminal/style.js";
import { table } from "../terminal/table.js";
import { detailOf, LETTERS, pathOf } from "./listing.js";

const BAR_WIDTH = 30;

export async function* statLines(changes: AsyncIterable<Change>): AsyncGenerator<string> {
  const rows: { added: number; deleted: number; label: string; note: string }[] = [];
  let [allAdded, allDeleted, most] = [0, 0, BAR_WIDTH];
  for await (const change of changes) {
    const counts = change.lines;
    const { added = 0, deleted = 0 } = counts ?? {};
    const sizes = [change.before, change.after].flatMap((entry) =>
      entry?.type === "file" ? bytes(entry.size) : [],
    );
    const note = counts ? detailOf(change) : `binary, ${sizes.join(" -> ")}`;
    rows.push({ label: `${LETTERS[change.kind]} ${pathOf(change)}`, added, deleted, note });
    allAdded += added;
    allDeleted += deleted;
    most = Math.max(most, added + deleted);
  }
  if (rows.length === 0) return;
  const bar = (sign: string, count: number): string => sign.repeat(Math.ceil((count * BAR_WIDTH) / most));
  const cells = rows.map(({ label, added, deleted, note }) => [
    label,
    added + deleted ? number(added + deleted) : "",
    `${style.green(bar("+", added))}${style.red(bar("-", deleted))} ${style.dim(note && `(${note})`)}`.trim(),
  ]);
  yield* table(cells, [1]);
  yield `${counted(rows.length, "path")} changed, ${counted(allAdded, "line")} added, ${number(allDeleted)} deleted`;
}
