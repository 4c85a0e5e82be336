import { stripVTControlCharacters } from "node:util";

/** A cell wider than this overflows its column instead of widening every row. */
const MAX_COLUMN = 48;

/** The width in terminal cells: zero for a combining mark, and two for an East Asian character or an emoji. */
function widthOf(cell: string): number {
  if (/^[ -~]*$/.test(cell)) return cell.length;
  const plain = stripVTControlCharacters(cell).replace(/\p{Mark}/gu, "");
  return [...plain.replace(/[\u2e80-\u9fff\uac00-\ud7a3\uff01-\uff60\p{Emoji_Presentation}]/gu, "  ")].length;
}

/** Yields lines of aligned columns. `right` lists the right-aligned columns. Empty columns are left out. */
export function* table(rows: readonly string[][], right: readonly number[] = []): Generator<string> {
  const widths: number[] = [];
  for (const row of rows) {
    row.forEach((cell, column) => {
      widths[column] = Math.max(widths[column] ?? 0, Math.min(widthOf(cell), MAX_COLUMN));
    });
  }
  for (const row of rows) {
    const cells = row.flatMap((cell, column) => {
      const padding = " ".repeat(Math.max(0, (widths[column] ?? 0) - widthOf(cell)));
      return widths[column] ? (right.includes(column) ? padding + cell : cell + padding) : [];
    });
    yield cells.join("  ").trimEnd();
  }
}

/** Yields one "label: value" line for each value that is not empty. */
export function fields(values: Record<string, string | null | undefined | false>): Generator<string> {
  return table(Object.entries(values).flatMap(([label, value]) => (value ? [[`${label}:`, value]] : [])));
}
