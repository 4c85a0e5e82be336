import type { ByteRange, EntryInfo } from "../api/files.js";
import { failure, invalid, quote, VarveError } from "../errors.js";
import { readContent } from "./content.js";
import { describeEntry } from "./describe.js";
import { walkTree } from "./diff.js";
import { lookup, readDirectory } from "./directory.js";
import { join, type Path, parsePath, toText } from "./encoding/paths.js";
import type { Entry, Tree } from "./entry.js";
import type { ObjectSource } from "./packs/object.js";

export function pathNotFound(path: Path, where = "the snapshot"): VarveError {
  const message = `There is no ${quote(toText(path))} in ${where}.`;
  return new VarveError("PATH_NOT_FOUND", message, { path: toText(path) });
}

function checkOffset(offset: number | undefined, which: string): void {
  if (offset === undefined || offset === Number.POSITIVE_INFINITY) return;
  if (!Number.isSafeInteger(offset) || offset < 0)
    throw invalid(`A range's ${which} must be a whole number, 0 or more.`);
}

const MAX_REMEMBERED = 10_000;

/** Reads one saved directory by path, from any source of objects. */
export class TreeReader {
  readonly #objects: ObjectSource;
  readonly #root: Tree;
  /** Directories that were listed but not yet entered, so that a walk by `readdir` need not start at the root for each. */
  readonly #listed = new Map<Path, Tree>();

  constructor(objects: ObjectSource, root: Tree) {
    this.#objects = objects;
    this.#root = root;
  }

  async #find<Type extends Entry["type"]>(
    path: Path,
    type?: Type & ("file" | "directory"),
  ): Promise<Entry & { type: Type }> {
    const entry = await lookup(this.#objects, this.#root, path);
    if (!entry) throw pathNotFound(path);
    if (type && entry.type !== type) {
      const hint =
        entry.type === "symlink" ? ` It points to ${quote(toText(entry.target))}, and is not followed.` : "";
      throw invalid(`${quote(toText(path))} is a ${entry.type}, not a ${type}.${hint}`, {
        reason: type === "file" ? "not-a-file" : "not-a-directory",
        path: toText(path),
      });
    }
    return entry as Entry & { type: Type };
  }

  async directory(path: Path): Promise<Tree> {
    const known = this.#listed.get(path);
    this.#listed.delete(path);
    return known ?? (await this.#find(path, "directory")).tree;
  }

  async stat(text: string): Promise<EntryInfo> {
    const path = parsePath(text);
    try {
      return describeEntry(path, await this.#find(path));
    } catch (error) {
      throw failure(error, "look up", text);
    }
  }

  async readdir(text = ""): Promise<EntryInfo[]> {
    const path = parsePath(text);
    try {
      const entries = await readDirectory(this.#objects, await this.directory(path));
      for (const entry of entries) {
        if (entry.type === "directory" && this.#listed.size < MAX_REMEMBERED)
          this.#listed.set(join(path, entry.name), entry.tree);
      }
      return entries.map((entry) => describeEntry(join(path, entry.name), entry));
    } catch (error) {
      throw failure(error, "read the directory", text);
    }
  }

  async *walk(text = ""): AsyncGenerator<EntryInfo> {
    const top = parsePath(text);
    try {
      const tree = await this.directory(top);
      for await (const { path, after } of walkTree(this.#objects, tree, top)) yield describeEntry(path, after);
    } catch (error) {
      throw failure(error, "read the directory", text);
    }
  }

  /** Returns the length of a range of a file, and its bytes in blocks. */
  async open(text: string, range: ByteRange = {}): Promise<{ length: number; blocks: AsyncGenerator<Uint8Array> }> {
    checkOffset(range.start, "start");
    checkOffset(range.end, "end");
    const file = await this.#find(parsePath(text), "file").catch((error) => {
      throw failure(error, "look up", text);
    });
    const end = Math.min(file.size, (range.end ?? file.size) + 1);
    const start = Math.min(range.start ?? 0, end);
    const objects = this.#objects;
    async function* blocks(): AsyncGenerator<Uint8Array> {
      try {
        yield* readContent(objects, file, start, end);
      } catch (error) {
        throw failure(error, "read", text);
      }
    }
    return { length: end - start, blocks: blocks() };
  }
}
