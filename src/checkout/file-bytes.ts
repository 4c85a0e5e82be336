/** Copying the bytes of one open file to another. */
import { ftruncateSync } from "node:fs";
import { readBuffer } from "../capture/read-tasks.js";
import { VarveError } from "../errors.js";
import { MIN_ZERO_RUN } from "../objects/chunker.js";
import { readFully, writeFully } from "../platform/disk.js";
import type { File } from "../platform/files.js";

const COPY_BYTES = 1024 * 1024;
const ZERO_BLOCK = new Uint8Array(MIN_ZERO_RUN);

/** Copies the first `size` bytes, and leaves holes for blocks of zeros. */
function copyBytes(from: File, to: File, size: number, cancel: Int32Array): void {
  let end = 0;
  let offset = 0;
  while (offset < size) {
    if (Atomics.load(cancel, 0) !== 0) throw new VarveError("ABORTED", "The operation was cancelled.");
    if (size > COPY_BYTES) offset = Math.min(size, from.nextData(offset));
    const buffer = readBuffer(Math.min(COPY_BYTES, size - offset));
    const length = readFully(from.descriptor, buffer, offset);
    let start = 0;
    const flush = (upTo: number): void => {
      if (upTo <= start) return;
      writeFully(to.descriptor, buffer.subarray(start, upTo), offset + start);
      end = offset + upTo;
    };
    for (let at = 0; at + MIN_ZERO_RUN <= length; at += MIN_ZERO_RUN) {
      if (buffer[at] !== 0 || Buffer.compare(buffer.subarray(at, at + MIN_ZERO_RUN), ZERO_BLOCK) !== 0) continue;
      flush(at);
      start = at + MIN_ZERO_RUN;
    }
    flush(length);
    offset += length;
    if (length < buffer.length) break;
  }
  if (end < offset) ftruncateSync(to.descriptor, offset);
}

/**
 * On XFS, a clone takes as long as a copy of 4 KiB and half as long as one of 16 KiB, whatever its size. It also
 * waits for its source to reach the disk, which makes it the slower way for a small file that has just been written.
 */
const MIN_CLONE_BYTES = 16 * 1024;

/** Copies files between two filesystems, sharing their blocks until those refuse. */
export class Copier {
  #mayClone = true;

  copy(from: File, to: File, size: number, cancel: Int32Array): void {
    const clones = this.#mayClone && size >= MIN_CLONE_BYTES;
    if (clones) this.#mayClone = to.cloneFrom(from);
    if (!clones || !this.#mayClone) copyBytes(from, to, size, cancel);
  }
}
