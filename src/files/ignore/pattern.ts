/** The syntax of one gitignore pattern. */

/**
 * Matches one character in `ranges`, or outside them if negated. `ranges` holds pairs of a first and a last
 * character code.
 */
export interface CharacterClass {
  isNegated: boolean;
  ranges: number[];
}

/** A sequence of characters with no star in it. A number is the code of a literal character. */
export type Piece = (number | CharacterClass)[];

/** The part of a pattern between two slashes: its `text` as written, and the pieces that its stars separate. */
export interface Segment {
  text: string;
  pieces: Piece[];
}

export interface Pattern {
  isNegated: boolean;
  isForDirectories: boolean;
  /** Whether it matches only relative to the ignore file's directory, rather than at any depth. */
  isAnchored: boolean;
  /** Without the "!", the slash at the start, and the spaces at the end. */
  body: string;
}

const ANY: CharacterClass = { isNegated: true, ranges: [] };

/** Each value lists the first and last character of each range. */
const POSIX_CLASSES = new Map(
  Object.entries({
    alnum: "09AZaz",
    alpha: "AZaz",
    blank: "  \t\t",
    cntrl: "\0\x1f\x7f\x7f",
    digit: "09",
    graph: "!~",
    lower: "az",
    print: " ~",
    punct: "!/:@[`{~",
    space: "  \t\n\r\r",
    upper: "AZ",
    xdigit: "09AFaf",
  }),
);

/** A space that follows a backslash stays. */
function trimSpaces(text: string): string {
  let end = 0;
  for (let at = 0; at < text.length; at++) {
    if (text[at] === "\\") end = ++at + 1;
    else if (text[at] !== " ") end = at + 1;
  }
  return text.slice(0, end);
}

/** Undefined if nothing is left that could match. */
export function parsePattern(line: string): Pattern | undefined {
  const isNegated = line.startsWith("!");
  const text = trimSpaces(isNegated ? line.slice(1) : line);
  const body = text.replace(/^\//, "");
  if (body === "") return undefined;
  return { isNegated, isForDirectories: text.endsWith("/"), isAnchored: text.slice(0, -1).includes("/"), body };
}

/** Parses what follows a "[", and returns the class with the index of its "]". */
function parseClass(text: string, start: number): [CharacterClass, end: number] | undefined {
  const isNegated = text[start] === "!" || text[start] === "^";
  const first = isNegated ? start + 1 : start;
  const ranges: number[] = [];
  let mayExtend = false;
  for (let at = first; at < text.length; at++) {
    if (text[at] === "]" && at > first) return [{ isNegated, ranges }, at];
    const close = text.startsWith("[:", at) ? text.indexOf("]", at + 2) : -1;
    if (close > at + 2 && text[close - 1] === ":") {
      const members = POSIX_CLASSES.get(text.slice(at + 2, close - 1));
      if (!members) return undefined;
      ranges.push(...Buffer.from(members));
      [at, mayExtend] = [close, false];
      continue;
    }
    const isRange: boolean = mayExtend && text[at] === "-" && text[at + 1] !== "]";
    if (isRange) at++;
    if (text[at] === "\\") at++;
    const code = text.charCodeAt(at);
    ranges.push(isRange ? (ranges.at(-1) as number) : code, code);
    mayExtend = !isRange;
  }
  return undefined;
}

/** Undefined if a bracket or an escape is left open. As in git, such a pattern matches nothing. */
export function segmentsOf({ body, isForDirectories }: Pattern): Segment[] | undefined {
  const text = isForDirectories ? body.slice(0, -1) : body;
  const segments: Segment[] = [];
  let piece: Piece = [];
  let pieces = [piece];
  let start = 0;
  for (let at = 0; at <= text.length; at++) {
    const char = text[at];
    if (char === undefined || char === "/" || text.startsWith("\\/", at)) {
      segments.push({ text: text.slice(start, at), pieces });
      if (char === "\\") at++;
      piece = [];
      [pieces, start] = [[piece], at + 1];
    } else if (char === "*") {
      if (piece.length > 0 || pieces.length === 1) {
        piece = [];
        pieces.push(piece);
      }
    } else if (char === "[") {
      const parsed = parseClass(text, at + 1);
      if (!parsed) return undefined;
      piece.push(parsed[0]);
      at = parsed[1];
    } else {
      if (char === "\\" && ++at === text.length) return undefined;
      piece.push(char === "?" ? ANY : text.charCodeAt(at));
    }
  }
  return segments;
}

/**
 * A pattern must be one line, so a line break in a name is written as a class that excludes every other character.
 */
const LINE_BREAKS: Record<string, string> = { "\n": "[!\x01-\t\v-\uffff]", "\r": "[!\x01-\f\x0e-\uffff]" };

/** What the patterns of a directory's ignore file start with, once they are relative to the root. */
export function prefixOf(directory: string): string {
  return `/${directory.replace(/[\\*?[\n\r]/g, (char) => LINE_BREAKS[char] ?? `\\${char}`)}/`;
}

/** Rewrites a line of a nested ignore file to be relative to the root. */
export function rebase(line: string, prefix: string): string | undefined {
  const pattern = parsePattern(line);
  return pattern && `${pattern.isNegated ? "!" : ""}${prefix}${pattern.isAnchored ? "" : "**/"}${pattern.body}`;
}
