import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { counted, number } from "../../../display/text.js";
import { commonEnds } from "../../../layers/encoding/common-ends.js";
import { Code, LINES_AT_ONCE } from "../parts/content.js";
import { InParts } from "../parts/in-parts.js";
import { Banner, Waiting } from "../parts/notices.js";
import { type Comparison, compareTexts, type DiffLine } from "../sources/workers.js";
import { BLANK, spelledOut, visible } from "../text.js";
import { RestNotice, type Side } from "./rest-notice.js";

const CONTEXT_LINES = 3;
const UNFOLDED_AT_ONCE = 100;
/**
 * A longer line is cut to this length, starting shortly before the change. Wrapping megabytes would stall the page.
 */
const MAX_LINE_LENGTH = 5000;
const MAX_WORD_LENGTH = 40;
const KINDS = { " ": "", "+": "added", "-": "deleted" };

interface Row extends DiffLine {
  old?: number;
  fresh?: number;
  /** The line that it replaces, or that replaces it. */
  partner?: string;
}

/** A range of hidden unchanged lines, starting at the row with index `at`. */
interface Fold {
  at: number;
  count: number;
}

function numbered(lines: readonly DiffLine[]): Row[] {
  let [old, fresh] = [0, 0];
  const rows: Row[] = lines.map(({ sign, text }) => ({
    sign,
    text,
    old: sign === "+" ? undefined : ++old,
    fresh: sign === "-" ? undefined : ++fresh,
  }));
  let removed: Row[] = [];
  let paired = 0;
  for (const [index, row] of rows.entries()) {
    if (row.sign === " " || (row.sign === "-" && rows[index - 1]?.sign !== "-")) [removed, paired] = [[], 0];
    if (row.sign === "-") removed.push(row);
    const other = row.sign === "+" ? removed[paired++] : undefined;
    if (other) [row.partner, other.partner] = [other.text, row.text];
  }
  return rows;
}

function folded(rows: readonly Row[], unfolded: readonly number[]): (Row | Fold)[] {
  const isShown = new Uint8Array(rows.length);
  for (const [at, { sign }] of rows.entries())
    if (sign !== " ") isShown.fill(1, Math.max(0, at - CONTEXT_LINES), at + CONTEXT_LINES + 1);
  for (const at of unfolded) isShown.fill(1, at, at + UNFOLDED_AT_ONCE);
  const shown: (Row | Fold)[] = [];
  for (const [at, row] of rows.entries()) {
    const last = shown.at(-1);
    if (isShown[at]) shown.push(row);
    else if (last && "count" in last) last.count++;
    else shown.push({ at, count: 1 });
  }
  return shown;
}

/** Where a line differs from another, widened to whole words. */
function changedPart(line: string, other: string): [from: number, to: number] {
  const [head, tail] = commonEnds(line, other);
  const isInWord = (at: number): boolean => /[\w\u0080-\uffff]/.test(line.charAt(at));
  let [from, to] = [head, line.length - tail];
  while (from > head - MAX_WORD_LENGTH && isInWord(from - 1)) from--;
  while (to < line.length - tail + MAX_WORD_LENGTH && isInWord(to)) to++;
  return [from, to];
}

function Line({ row: { sign, text, old, fresh, partner } }: { row: Row }): VNode {
  // A carriage return is shown only where it is what changed.
  const ending = partner?.endsWith("\r\n") === false ? /\n$/ : /\r?\n$/;
  const whole = text.replace(ending, "");
  const [from, to] = partner === undefined ? [0, whole.length] : changedPart(whole, partner.replace(/\r?\n$/, ""));
  const start = whole.length > MAX_LINE_LENGTH ? Math.max(0, from - MAX_LINE_LENGTH / 10) : 0;
  const end = start + MAX_LINE_LENGTH;
  const slice = (a: number, b: number): string => whole.slice(Math.max(a, start), Math.min(b, end));
  const piece = (a: number, b: number): string => visible(slice(a, b));
  // Two lines that differ must not look the same.
  const looksAlike = partner !== undefined && partner.normalize() === text.normalize();
  const hidden = looksAlike ? /\P{ASCII}/gu : partner === undefined ? /\ufeff/g : BLANK;
  const changed = sign === " " ? piece(from, to) : spelledOut(slice(from, to), hidden);
  const isMarked = from < to && (whole.slice(0, from).trim() !== "" || to < whole.length);
  return (
    <div class={`line ${KINDS[sign]}`} data-number={old}>
      <span class="gutter" data-number={fresh} data-sign={sign} />
      <span>
        {start > 0 && <i>{number(start)} characters …</i>}
        {piece(0, from)}
        {isMarked ? <mark>{changed}</mark> : changed}
        {piece(to, end) || (whole === "" && "\n")}
        {whole.length > end && <i>… {number(whole.length - end)} characters</i>}
        {sign !== " " && !text.endsWith("\n") && <i>no line break</i>}
      </span>
    </div>
  );
}

export function LineDiff({ before, after }: { before: Side; after: Side }): VNode {
  const [comparison, setComparison] = useState<Comparison | undefined>(undefined);
  const [unfolded, setUnfolded] = useState<number[]>([]);
  const [showsAll, setShowsAll] = useState(false);
  useEffect(() => {
    const controller = new AbortController();
    const compared = ({ text, isCut }: Side) => ({ text, isCut });
    compareTexts(compared(before), compared(after), controller.signal).then(setComparison);
    return () => controller.abort();
  }, [before.text, after.text]);
  const rows = useMemo(
    () => numbered(comparison?.lines.slice(0, showsAll ? undefined : comparison.certain) ?? []),
    [comparison, showsAll],
  );
  const shown = useMemo(() => folded(rows, unfolded), [rows, unfolded]);
  if (!comparison) return <Waiting>Comparing…</Waiting>;
  return (
    <>
      {(before.isCut || after.isCut) && (
        <RestNotice
          before={before}
          after={after}
          comparison={comparison}
          showsAll={showsAll}
          onShowAll={() => setShowsAll(true)}
        />
      )}
      {before.text !== "" && after.text !== "" && before.encoding !== after.encoding && (
        <Banner>
          The encoding changed from {before.encoding} to {after.encoding}.
        </Banner>
      )}
      {comparison.isCoarse && (
        <Banner>The two differ too much to be matched, so lines are shown as replaced.</Banner>
      )}
      <Code kind="diff" lines={rows.length}>
        <InParts items={shown} step={LINES_AT_ONCE}>
          {(row) =>
            "count" in row ? (
              <button type="button" class="fold" data-repeats onClick={() => setUnfolded([...unfolded, row.at])}>
                {counted(row.count, "unchanged line")}
              </button>
            ) : (
              <Line row={row} />
            )
          }
        </InParts>
      </Code>
    </>
  );
}
