import { useMemo } from "preact/hooks";
import type { EntryInfo } from "../../index.js";
import type { SnapshotPath } from "../protocol.js";
import { type Answer, useAnswer } from "./answers.js";
import { joined, textOf } from "./text.js";

/**
 * Part of a file. `bytes` is set once the answer is done. If the file is damaged, it has the bytes before the
 * damage.
 */
interface Contents {
  answer: Answer<unknown>;
  bytes: Uint8Array<ArrayBuffer> | undefined;
  /** Undefined if the bytes are not text. */
  text: string | undefined;
}

const NO_FILE: Answer<Uint8Array> = { items: [], gaps: [], done: true };

/** Reads at most `length` bytes of an entry. An entry that is not a file has no bytes. */
export function useContents(
  where: Omit<SnapshotPath, "path">,
  entry: EntryInfo | null,
  start: number,
  length: number,
): Contents {
  const { snapshot, area } = where;
  const request =
    entry?.type === "file" ? { snapshot, area, path: entry.path, start, end: start + length - 1 } : undefined;
  const asked = useAnswer("read", request);
  const answer = request ? asked : NO_FILE;
  return useMemo(() => {
    const bytes = answer.done ? joined(answer.items) : undefined;
    return { answer, bytes, text: bytes && textOf(bytes) };
  }, [answer]);
}
