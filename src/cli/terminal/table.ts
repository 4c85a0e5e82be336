import { stripVTControlCharacters } from "node:util";

/** One very long cell sticks out instead of pushing every row aside. */
const MAX_COLUMN = 48;

/** Terminal cells: none for a combining mark, two for an East Asian character or an emoji. */
function widthOf(cell: string): number {
  if (/^[ -~]*$/.test(cell)) return cell.length;
  const plain = stripVTControlCharacters(cell).replace(/\p{Mark}/gu, "");
  return [...plain.replace(/[\u2e80-\u9fff\uac00-\ud7a3\uff01-\uff60\p{Emoji_Presentation}]/gu, "  ")].length;
}

/** Lines of aligned columns. `right` lists those that hold numbers. A column that is empty throughout is left out. */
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

/** Labelled values, one a line. Those that are empty are left out. */
export function fields(values: Record<string, string | null | undefined | false>): Generator<string> {
  return table(Object.entries(values).flatMap(([label, value]) => (value ? [[`${label}:`, value]] : [])));
}
