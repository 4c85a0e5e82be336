/** Private copies of files that may be changing. A copy is made once, and then only compared and patched. */
import { ftruncateSync } from "node:fs";
import type { Name, Path } from "../../layers/encoding/paths.js";
import { MIN_ZERO_RUN as BLOCK } from "../../layers/packs/object.js";
import { readFully, writeFully } from "../../platform/disk.js";
import { type Directory, type File, type Stat, using } from "../../platform/files.js";

/** Small enough that both buffers stay in the CPU cache between the read and the comparison. */
const WINDOW_BYTES = 256 * 1024;

export interface Copy {
  name: Name;
  /** The stat of the original, taken just before it was last read. */
  stat: Stat;
}

export class Copies {
  readonly #directory: Directory;
  readonly #copies = new Map<Path, Copy>();
  readonly #ours = Buffer.allocUnsafeSlow(WINDOW_BYTES);
  readonly #theirs = Buffer.allocUnsafeSlow(WINDOW_BYTES);
  readonly #firstName: number;

  constructor(directory: Directory) {
    this.#directory = directory;
    this.#firstName = directory.list().names.reduce((next, name) => Math.max(next, Number(name) + 1), 0);
  }

  of(path: Path): Copy | undefined {
    return this.#copies.get(path);
  }

  /**
   * Makes the copy equal to the first `stat.size` bytes of the file. Returns true if that needed nothing but
   * appending.
   */
  update(path: Path, from: File, stat: Stat): boolean {
    const old = this.#copies.get(path);
    const name = old?.name ?? (String(this.#firstName + this.#copies.size) as Name);
    this.#copies.set(path, { name, stat });
    if (!old) this.#directory.createFile(name, 0o600).close();
    return using(this.#directory.openFile(name, "update"), (to) => {
      const isClone = !old && stat.size > WINDOW_BYTES && to.cloneFrom(from);
      ftruncateSync(to.descriptor, stat.size);
      const oldSize = old?.stat.size ?? 0;
      return isClone || (this.#patch(from, to, stat.size) >= oldSize && stat.size >= oldSize);
    });
  }

  /** Returns the offset of the first difference. Blocks of zeros compare equal to holes, and so stay holes. */
  #patch(from: File, to: File, size: number): number {
    let firstDifference = size;
    // Seeking to data also waits for a write in progress, which has already changed the file's times.
    const nextData = (offset: number): number => Math.min(from.nextData(offset), to.nextData(offset));
    for (let offset = nextData(0); offset < size; offset = nextData(offset + WINDOW_BYTES)) {
      const length = Math.min(WINDOW_BYTES, size - offset);
      const [theirs, ours] = [this.#theirs.subarray(0, length), this.#ours.subarray(0, length)];
      theirs.fill(0, readFully(from.descriptor, theirs, offset));
      readFully(to.descriptor, ours, offset);
      if (theirs.equals(ours)) continue;
      if (firstDifference > offset) firstDifference = offset + theirs.findIndex((byte, at) => byte !== ours[at]);
      const differs = (at: number): boolean => {
        const end = Math.min(length, at + BLOCK);
        return at < length && theirs.compare(ours, at, end, at, end) !== 0;
      };
      for (let start = 0, end = 0; start < length; start = end + BLOCK) {
        for (end = start; differs(end); ) end += BLOCK;
        writeFully(to.descriptor, theirs.subarray(start, end), offset + start);
      }
    }
    return firstDifference;
  }

  close(): void {
    this.#directory.close();
  }
}
