/**
 * A revert keeps the inode of a log that a process has open, so that later lines are not lost. These tasks run in
 * the helper process.
 */

import { ftruncateSync } from "node:fs";
import { errnoOf, failure } from "../../errors.js";
import { type Name, nameOf, type Path, parentOf, toText } from "../../layers/encoding/paths.js";
import type { Metadata } from "../../layers/entry.js";
import { readFully } from "../../platform/disk.js";
import { type File, using } from "../../platform/files.js";
import { helperTask } from "../../platform/helper.js";
import { Suspension } from "../../platform/suspend.js";
import { mirrorDirectories, move } from "../checkout/rename.js";
import { Cursor, type DirectoryHandle, unlessGone } from "../directory.js";
import { Opener } from "../opener.js";
import { metadataOf } from "../read-metadata.js";
import { setMetadata } from "../set-metadata.js";
import { WriterSearch } from "./writers.js";

/** What was appended to a log after the capture is kept in memory, since the disk may be full. */
const MAX_TAIL_BYTES = 64 * 1024 * 1024;

/** The name under which the target's version of a log is kept in the spare directory. */
const replacementOf = (index: number): Name => String(index) as Name;

interface ReturnInput {
  workspace: DirectoryHandle;
  discarded: DirectoryHandle;
  /** An empty directory in the staging directory. */
  spare: DirectoryHandle;
  paths: Path[];
}

/**
 * Moves logs back into the workspace after a swap. Returns the logs that were moved, which excludes paths that are
 * now directories.
 */
export const moveLogsBack = helperTask("returnLogs", (input: ReturnInput): Path[] =>
  using(new Cursor(input.discarded), (discarded) =>
    using(new Cursor(input.workspace), ({ root }) =>
      using(new Cursor(input.spare), (spare) => {
        const bringBack = (path: Path, index: number): boolean =>
          using(mirrorDirectories(discarded.root, root, parentOf(path)), (parent) => {
            const [name, taken] = [nameOf(path), parent.statOf(nameOf(path))];
            if (taken?.type === "directory") return false;
            if (taken) move([parent, name], [spare.root, replacementOf(index)]);
            move([discarded.at(parentOf(path)), name], [parent, name]);
            return true;
          });
        return input.paths.filter((path, index) => {
          try {
            return unlessGone(() => bringBack(path, index));
          } catch (error) {
            throw failure(error, "keep the log", toText(path));
          }
        });
      }),
    ),
  ),
);

export interface Log {
  path: Path;
  /** The last bytes of the log's saved content. Undefined if nothing is to be saved. */
  saved: { offset: number; bytes: Uint8Array } | undefined;
  /** The log's index in the paths given to `moveLogsBack`, if it is to get the target's content. */
  index?: number;
}

export interface TruncatedLog {
  path: Path;
  /** The log's content from `offset` on. The offset is that of `saved`, or 0 if the log has been rotated since. */
  tail: { offset: number; bytes: Uint8Array };
  metadata: Metadata;
  /** Whether the log now has the target's content. */
  isRestored: boolean;
}

interface TruncateInput {
  workspace: DirectoryHandle;
  spare?: DirectoryHandle;
  logs: Log[];
  /** False if the host freezes the writers itself. */
  suspendsWriters: boolean;
  /** Also truncate a log that is open without O_APPEND, although its next line will then follow a hole. */
  needsRoom: boolean;
}

/** Returns undefined if the tail is too long. */
function tailOf(log: File, saved: Log["saved"]): TruncatedLog["tail"] | undefined {
  const read = (offset: number): TruncatedLog["tail"] | undefined => {
    const length = saved ? Math.max(0, log.stat().size - offset) : 0;
    const bytes = length > MAX_TAIL_BYTES ? undefined : new Uint8Array(length);
    return bytes && { offset, bytes: bytes.subarray(0, readFully(log.descriptor, bytes, offset)) };
  };
  const tail = read(saved?.offset ?? 0);
  const goesOn = !tail || !saved || Buffer.compare(tail.bytes.subarray(0, saved.bytes.length), saved.bytes) === 0;
  return goesOn ? tail : read(0);
}

function refill(log: File, spare: Cursor, name: Name): boolean {
  if (spare.root.statOf(name)?.type !== "file") return false;
  using(spare.root.openFile(name, "read"), (from) => {
    const stat = from.stat();
    log.copyFrom(from, stat.size);
    setMetadata(log, metadataOf(from, stat), { isNew: false, keepTime: false });
  });
  return true;
}

/**
 * Truncates logs, or gives them the target's content, while their writers are suspended. A log that cannot be
 * truncated safely stays unchanged.
 */
export const truncateLogs = helperTask("cutLogs", (input: TruncateInput): TruncatedLog[] =>
  using(new Opener({ directory: input.workspace, mapped: [] }), (opener) => {
    const search = new WriterSearch(input.workspace.path, (path) => opener.statAt(path));
    search.search(input.logs.map(({ path }) => path));
    const cut: TruncatedLog[] = [];
    const cutOne = (log: File, { path, saved, index }: Log, suspension: Suspension): void => {
      const pids = search.of(path).map(({ pid }) => pid);
      const appends = search.opensOf(path).every(({ access }) => access === "append");
      // Another hard link to the log may be outside the workspace.
      if (log.stat().links > 1 || !(appends || input.needsRoom)) return;
      if (input.suspendsWriters && saved) suspension.add(pids);
      const isStill =
        !input.suspendsWriters || !saved || input.needsRoom || pids.every((pid) => suspension.has(pid));
      const tail = isStill && tailOf(log, saved);
      if (!tail) return;
      const result = { path, tail, metadata: metadataOf(log, log.stat()), isRestored: false };
      ftruncateSync(log.descriptor, 0);
      cut.push(result);
      if (input.spare && index !== undefined)
        result.isRestored = using(new Cursor(input.spare), (spare) => refill(log, spare, replacementOf(index)));
    };
    for (const log of input.logs) {
      const suspension = new Suspension();
      try {
        const parent = opener.cursor.at(parentOf(log.path));
        if (parent.statOf(nameOf(log.path))?.type === "file")
          using(parent.openFile(nameOf(log.path), "update"), (file) => cutOne(file, log, suspension));
      } catch (error) {
        if (errnoOf(error) === undefined) throw error;
      } finally {
        suspension.release();
      }
    }
    return cut;
  }),
);
