/**
 * Reads git's files, which a sandbox may have tampered with. It follows no symlink, never blocks, and bounds every
 * read.
 */

import { toByteString } from "../../layers/encoding/bytes.js";
import { fromText, nameOf, type Path, parentOf } from "../../layers/encoding/paths.js";
import { readFully } from "../../platform/disk.js";
import { type Directory, type File, type Stat, using } from "../../platform/files.js";
import { openDirectory } from "../../platform/native-files.js";
import type { Context } from "../../store/context.js";
import type { DirectoryHandle } from "../directory.js";

const BLOCK_BYTES = 128 * 1024;
/** A config grows by about 100 bytes with each branch that tracks a remote. */
const MAX_TEXT_BYTES = 16 * 1024 * 1024;
/** The total read limit for one call's large files, such as `packed-refs`. */
const MAX_BYTES = 256 * 1024 * 1024;

/** Paths here are absolute byte strings. A file that cannot be read is treated as missing. */
export class GitFiles {
  /** The workspace's directory. */
  readonly root: string;
  readonly #context: Context;
  readonly #handle: DirectoryHandle;
  #bytesLeft = MAX_BYTES;

  constructor(context: Context, handle: DirectoryHandle) {
    this.#context = context;
    this.#handle = handle;
    this.root = fromText(handle.path);
  }

  absolute(path: Path): string {
    return path === "" ? this.root : `${this.root}/${path}`;
  }

  /** Returns undefined for a path outside the workspace. */
  relative(path: string): Path | undefined {
    return `${path}/`.startsWith(`${this.root}/`) ? (path.slice(this.root.length + 1) as Path) : undefined;
  }

  /** Calls `work` with the open parent directory of `path`. */
  inParent<Result>(path: string, work: (parent: Directory, name: Path) => Result): Result {
    const inside = this.relative(path);
    const [start, rest] = inside ? [this.#handle.path, inside] : ["/", path.slice(1) as Path];
    return using(openDirectory(start), (top) =>
      using(top.openDirectory(parentOf(rest)), (parent) => work(parent, nameOf(rest))),
    );
  }

  #attempt<Result>(path: string, work: (parent: Directory, name: Path) => Result): Result | undefined {
    try {
      return path.includes("\0") ? undefined : this.inParent(path, work);
    } catch {
      return undefined;
    }
  }

  stat(path: string): Stat | undefined {
    return this.#attempt(path, (parent, name) => parent.statOf(name));
  }

  readLink(path: string): string | undefined {
    return this.#attempt(path, (parent, name) => parent.readLink(name));
  }

  names(path: string, limit: number): string[] {
    const list = (parent: Directory, name: Path) => using(parent.openDirectory(name), (open) => open.list(limit));
    return this.#attempt(path, list)?.names ?? [];
  }

  #open(path: string): File | undefined {
    // Check the type first, because opening a device can have side effects.
    return this.#attempt(path, (parent, name) =>
      parent.statOf(name)?.type === "file" ? parent.openFile(name, "read") : undefined,
    );
  }

  /** Reads a whole file. */
  text(path: string): string | undefined {
    const file = this.#open(path);
    try {
      const stat = file?.stat();
      if (!file || stat?.type !== "file" || stat.size > MAX_TEXT_BYTES) return undefined;
      if (stat.size > BLOCK_BYTES) {
        this.#bytesLeft -= stat.size;
        if (this.#bytesLeft < 0) return undefined;
      }
      const bytes = Buffer.alloc(stat.size);
      return toByteString(bytes.subarray(0, readFully(file.descriptor, bytes, 0)));
    } catch {
      return undefined;
    } finally {
      file?.close();
    }
  }

  /**
   * Passes a file to `visit` in blocks of whole lines, until `visit` returns true. Returns false if the file could
   * not be read that far.
   */
  async scan(path: string, visit: (lines: string) => unknown): Promise<boolean> {
    const file = this.#open(path);
    try {
      const stat = file?.stat();
      if (!file || stat?.type !== "file") return false;
      const buffer = Buffer.alloc(Math.min(BLOCK_BYTES, stat.size + 1));
      for (let position = 0; this.#bytesLeft > 0; await this.#context.timeSlice.yieldIfOver()) {
        const count = readFully(file.descriptor, buffer, position);
        const isLast = count < buffer.length;
        const end = isLast ? count : buffer.lastIndexOf("\n") + 1;
        if (visit(buffer.toString("latin1", 0, end)) === true || isLast) return true;
        if (end === 0) break;
        position += end;
        this.#bytesLeft -= end;
      }
      return false;
    } catch {
      return false;
    } finally {
      file?.close();
    }
  }
}
