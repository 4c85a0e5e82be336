/**
 * What a watcher knows: the paths at which a directory may differ from a stored tree.
 *
 * A capture takes a cursor before it looks at any file, and afterwards reports what it found. Its tree then becomes
 * the baseline, and the changes from before the cursor are forgotten. A capture that fails reports nothing, and so
 * loses nothing.
 */

import type { Difference } from "../../layers/diff.js";
import { bothDirectories } from "../../layers/diff.js";
import type { Path } from "../../layers/encoding/paths.js";
import { ROOT } from "../../layers/encoding/paths.js";
import { newId } from "../../platform/ids.js";
import type { LeftOutReason } from "../scan/index-file.js";
import type { Timestamp } from "../timestamp.js";
import type { ChangedPath } from "./native-watch.js";

/** With more changed paths than this, a scan is quicker than visiting each. */
const MAX_CHANGED = 5000;

/** A point in one log. */
export type LogCursor = [log: string, position: number];

/** A capture that later ones can build on. */
export interface Baseline {
  /** Identifies the stored tree. */
  base: string;
  /** The fingerprint of the exclude rules. */
  rules: string;
  leftOut: [Path, LeftOutReason][];
}

/** The directory is as in `baseline`, except at the `changed` paths. */
export interface KnownChanges {
  baseline: Baseline;
  changed: ChangedPath[];
}

export interface CaptureReport {
  cursor: LogCursor;
  baseline: Baseline;
  /** The paths that differ from the stored tree, or that the next capture must read again for another reason. */
  changed: ChangedPath[];
  timestamp: Timestamp;
  /** Files that a process may have open for writing, and those with several names. */
  open: Path[];
  linked: Path[];
}

/** Lists up to one more than the log can use. */
export async function listChanged(differences: AsyncIterable<Difference>): Promise<ChangedPath[]> {
  const changed: ChangedPath[] = [];
  for await (const difference of differences)
    if (changed.push([difference.path, !bothDirectories(difference)]) > MAX_CHANGED) return [[ROOT, true]];
  return changed;
}

export class ChangeLog {
  readonly #id = newId();
  #position = 0;
  #changed = new Map<Path, { position: number; isWhole: boolean }>();
  #baseline: (Baseline & { position: number }) | undefined;

  get baseline(): Baseline | undefined {
    return this.#baseline;
  }

  add(changed: readonly ChangedPath[]): void {
    const position = ++this.#position;
    for (const [path, isWhole] of changed)
      this.#changed.set(path, { position, isWhole: isWhole || this.#changed.get(path)?.isWhole === true });
    if (this.#changed.size > MAX_CHANGED) this.#changed = new Map([[ROOT, { position, isWhole: true }]]);
  }

  /** `known` is undefined if the whole directory must be scanned. */
  read(): { cursor: LogCursor; known?: KnownChanges } {
    const [cursor, baseline] = [[this.#id, this.#position] as LogCursor, this.#baseline];
    if (!baseline || this.#changed.has(ROOT)) return { cursor };
    const changed = Array.from(this.#changed, ([path, { isWhole }]): ChangedPath => [path, isWhole]);
    return { cursor, known: { baseline, changed } };
  }

  /** Returns false if the cursor is from another log. */
  report({ cursor: [log, position], baseline, changed }: CaptureReport): boolean {
    if (log !== this.#id) return false;
    // Captures overlap. One that began before the baseline's may still have found a change that raised no event.
    if (position >= (this.#baseline?.position ?? 0)) {
      this.#baseline = { ...baseline, position };
      for (const [path, change] of this.#changed) if (change.position <= position) this.#changed.delete(path);
    }
    this.add(changed);
    return true;
  }
}
