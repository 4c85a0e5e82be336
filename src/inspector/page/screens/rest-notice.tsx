/** Says whether a file that is too long to compare whole has more changes than the diff shows. */
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { bytes, escaped, number } from "../../../display/text.js";
import type { SnapshotPath } from "../../protocol.js";
import { useAnswer } from "../answers.js";
import { Button } from "../parts/controls.js";
import { Banner } from "../parts/notices.js";
import type { ComparedText, Comparison, DiffLine } from "../sources/workers.js";
import { byteLengthOf, type Encoding } from "../text.js";

/** One version of a file, and the start of its text. */
export interface Side extends ComparedText {
  file: SnapshotPath;
  size: number;
  encoding: Encoding;
}

interface RestNoticeProps {
  before: Side;
  after: Side;
  comparison: Comparison;
  /** Whether the diff also shows the lines that are not certain. */
  showsAll: boolean;
  onShowAll(): void;
}

function restOf({ file, size, encoding }: Side, lines: DiffLine[]) {
  const start = byteLengthOf(lines.map(({ text }) => text).join(""), encoding);
  return { range: { ...file, start }, length: size - start, lines: lines.length };
}

export function RestNotice({ before, after, comparison, showsAll, onShowAll }: RestNoticeProps): VNode {
  const [old, fresh] = useMemo(() => {
    const certain = comparison.lines.slice(0, comparison.certain);
    const without = (other: DiffLine["sign"]): DiffLine[] => certain.filter(({ sign }) => sign !== other);
    return [restOf(before, without("+")), restOf(after, without("-"))];
  }, [comparison]);
  const mayBeSame = old.length === fresh.length;
  const { items, error } = useAnswer("compare", mayBeSame ? { a: old.range, b: fresh.range } : undefined);
  const isSame = mayBeSame ? items[0]?.isSame : false;
  const [lines, length] = after.size > 0 ? [fresh.lines, fresh.length] : [old.lines, old.length];
  const rest = `The other ${bytes(length)}`;
  return (
    <Banner tone={isSame === false || error ? "warn" : ""}>
      {lines > 0 ? `The file is compared up to line ${number(lines)}. ` : "The file is too long to compare. "}
      {error && `${rest} cannot be read. ${escaped(error.message)}`}
      {!error && isSame === undefined && `${rest} are being checked…`}
      {isSame === true && `${rest} did not change.`}
      {isSame === false && (
        <>
          There are more changes further on, which <code>varve diff --patch</code> shows.{" "}
        </>
      )}
      {isSame === false &&
        (showsAll ? (
          "Lines after that one may only have moved."
        ) : (
          <Button onClick={onShowAll}>Show what was read</Button>
        ))}
    </Banner>
  );
}
