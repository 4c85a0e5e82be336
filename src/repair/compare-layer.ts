/** Compares what a stack of cached layers would show when mounted with the tree that it was built from. */

import { throwIfAborted } from "../errors.js";
import { metadataOf, readSpecial } from "../files/read-metadata.js";
import { piecesOf } from "../layers/content.js";
import { readDirectory } from "../layers/directory.js";
import { join, type Name, type Path, ROOT } from "../layers/encoding/paths.js";
import {
  EMPTY_TREE,
  type Entry,
  type FileEntry,
  type Metadata,
  sameContent,
  sameEntry,
  sameMetadata,
  sameMtime,
  type Tree,
  treeOf,
} from "../layers/entry.js";
import { decodeEntries } from "../layers/entry-codec.js";
import { NO_HASH } from "../layers/packs/object.js";
import { readFully } from "../platform/disk.js";
import { type Directory, type File, inodeKey, type Stat, using } from "../platform/files.js";
import { openDirectory } from "../platform/native-files.js";
import type { UnappliedRow } from "../store/catalog/directories.js";
import type { Storage } from "../store/storage.js";
import {
  type CachedLayer,
  keyOf,
  type Links,
  layerPath,
  linksOf,
  treeIn,
  unappliedOf,
} from "../workspace/drivers/overlay/cache/layer.js";

const ZEROS = Buffer.alloc(256 * 1024);

export interface Mismatch {
  path: Path;
  /** Completes "PATH ...". */
  what: string;
}

/**
 * A directory to compare. `checked` is its tree in the intact layer below, and `keys` its layers, topmost first.
 */
interface Todo {
  path: Path;
  tree: Tree;
  checked: Tree;
  keys: string[];
}

/** A name in one layer. */
interface LayerName {
  key: string;
  directory: Directory;
  stat: Stat;
}

const isWhiteout = ({ type, major, minor }: Stat): boolean => type === "char-device" && major === 0 && minor === 0;

class Comparison {
  readonly #storage: Storage;
  readonly #layer: CachedLayer;
  readonly #signal: AbortSignal | undefined;
  readonly #unapplied: Map<Path, UnappliedRow>;
  readonly #links: Links;
  /** False outside the user namespace that built the layer, where owners and xattrs look different. */
  readonly #seesOwners: boolean;
  /** The inode of each hard-link group, by the group's `link` path. */
  readonly #inodes = new Map<Path, string>();
  readonly #todo: Todo[] = [];

  constructor(storage: Storage, layer: CachedLayer, unapplied: UnappliedRow[], links: Links, signal?: AbortSignal) {
    this.#storage = storage;
    this.#layer = layer;
    this.#signal = signal;
    this.#unapplied = new Map(unapplied.map((row) => [row.path, row]));
    this.#links = links;
    this.#seesOwners = keyOf(storage.context, layer) === layer.key;
  }

  async run(checked: Tree): Promise<Mismatch | undefined> {
    const layer = this.#layer;
    this.#todo.push({ path: ROOT, tree: treeIn(layer), checked, keys: [layer.key, ...layer.below] });
    for (let next = this.#todo.pop(); next; next = this.#todo.pop()) {
      const open = new Map<string, Directory>();
      try {
        for (const key of next.keys) {
          const root = openDirectory(layerPath(this.#storage.layout, key, "files"));
          open.set(
            key,
            using(root, () => root.openDirectory(next.path)),
          );
        }
        const mismatch = await this.#compareDirectory(next, open);
        if (mismatch) return mismatch;
      } finally {
        for (const directory of open.values()) directory.close();
      }
    }
    return undefined;
  }

  async #yield(): Promise<void> {
    await this.#storage.context.timeSlice.yieldIfOver();
    throwIfAborted(this.#signal);
  }

  async #compareDirectory(todo: Todo, open: Map<string, Directory>): Promise<Mismatch | undefined> {
    const entriesIn = async (tree: Tree): Promise<Map<Name, Entry>> =>
      new Map((await readDirectory(this.#storage.objects, tree)).map((entry) => [entry.name, entry]));
    const [entries, checked] = [await entriesIn(todo.tree), await entriesIn(todo.checked)];
    const listings = [...open].map(([key, directory]) => ({
      key,
      directory,
      names: new Set(directory.list().names),
    }));
    for (const name of new Set([...entries.keys(), ...listings.flatMap(({ names }) => [...names])])) {
      await this.#yield();
      const [path, entry, below] = [join(todo.path, name), entries.get(name), checked.get(name)];
      const holders = listings.filter(({ names }) => names.has(name));
      if (entry && below && holders[0]?.key !== this.#layer.key && sameEntry(entry, below) && holders.length > 0)
        continue;
      const stack = holders.flatMap(({ key, directory }): LayerName | [] => {
        const stat = directory.statOf(name);
        return stat ? { key, directory, stat } : [];
      });
      const shown = stack[0] && !isWhiteout(stack[0].stat) ? stack[0] : undefined;
      const isWanted = entry !== undefined && this.#unapplied.get(path)?.got !== null;
      if (isWanted !== (shown !== undefined))
        return { path, what: isWanted ? "is missing" : "should not be there" };
      if (!entry || !shown) continue;
      const what = await this.#compareEntry(path, entry, shown);
      if (what) return { path, what };
      if (entry.type !== "directory") continue;
      // overlayfs looks no further than a whiteout or a file.
      const end = stack.findIndex(({ stat }) => stat.type !== "directory");
      const keys = stack.slice(0, end < 0 ? undefined : end).map(({ key }) => key);
      this.#todo.push({ path, tree: entry.tree, checked: treeOf(below), keys });
    }
    return undefined;
  }

  async #compareEntry(path: Path, entry: Entry, { directory, stat }: LayerName): Promise<string | undefined> {
    const { name, link } = entry;
    if (stat.type !== entry.type) return "is of another type";
    if (entry.type === "file") {
      const file = directory.openFile(name, "read");
      const isSame = stat.size === entry.size && this.#hasContent(file, entry);
      if (!(await Promise.resolve(isSame).finally(() => file.close()))) return "has other content";
    } else if (entry.type !== "directory" && !sameContent(entry, readSpecial(directory, name, stat))) {
      return "has another target";
    }
    const got = this.#unapplied.get(path)?.got;
    const wanted = got ? (decodeEntries(got)[0] as Entry) : entry;
    const found: Metadata = using(directory.openInode(name), (inode) => metadataOf(inode, stat));
    if (entry.type === "symlink") found.mode = wanted.mode;
    if (!(this.#seesOwners ? sameMetadata(found, wanted) : found.mode === wanted.mode && sameMtime(found, wanted)))
      return "has other metadata";
    if (!link) return undefined;
    const inode = this.#inodes.get(link) ?? inodeKey(stat);
    this.#inodes.set(link, inode);
    return inode === inodeKey(stat) && this.#links.get(link)?.has(path) ? undefined : "has lost a hard link";
  }

  /** Compares chunk hashes, so that no chunk is read from a pack. */
  async #hasContent(file: File, entry: FileEntry): Promise<boolean> {
    const read = (offset: number, length: number): Buffer => {
      const buffer = Buffer.allocUnsafe(length);
      return buffer.subarray(0, readFully(file.descriptor, buffer, offset));
    };
    if (entry.size === 0) return true;
    for await (const { offset, length, extent } of piecesOf(this.#storage.objects, entry)) {
      await this.#yield();
      if (extent.hash !== NO_HASH) {
        if (this.#storage.context.codec.hash(read(offset, length)) !== extent.hash) return false;
        continue;
      }
      for (let at = file.nextData(offset); at < offset + length; at = file.nextData(at + ZEROS.length)) {
        const bytes = read(at, Math.min(ZEROS.length, offset + length - at));
        if (!bytes.equals(ZEROS.subarray(0, bytes.length))) return false;
        await this.#yield();
      }
    }
    return true;
  }
}

/**
 * Returns the first difference, if any. Entries that come from `base`, which is already checked, are not reread.
 */
export async function compareLayer(
  storage: Storage,
  layer: CachedLayer,
  base: CachedLayer | undefined,
  signal: AbortSignal | undefined,
): Promise<Mismatch | undefined> {
  const [unapplied, links] = [await unappliedOf(storage.layout, layer), await linksOf(storage.layout, layer)];
  return new Comparison(storage, layer, unapplied, links, signal).run(base ? treeIn(base) : EMPTY_TREE);
}
