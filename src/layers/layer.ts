import { toByteString } from "./encoding/bytes.js";
import { join, type Name, nameOf, namesOf, type Path, parentOf, ROOT } from "./encoding/paths.js";
import type { Entry, Metadata } from "./entry.js";
import { decodeEntries } from "./entry-codec.js";

/**
 * The change to one name. An entry replaces it (with the whole subtree, for a directory), null deletes it, and a
 * Layer edits the directory of that name.
 */
export type Edit = Entry | null | Layer;

/** The changes to one directory and, through its edits, to all below it. Later calls win over earlier ones. */
export class Layer {
  /** The directory's new metadata, if that changes. */
  metadata: Metadata | undefined;
  /** Discards the base tree's entries in this directory, like an opaque directory in overlayfs. */
  opaque = false;
  #edits = new Map<Name, Edit>();
  #encoded: Uint8Array[] = [];
  #last: [Path, Layer] | undefined;

  /**
   * Adds encoded file entries, whose names must not have a Layer. They are decoded only on demand, because the
   * encoded form takes a fraction of the memory.
   */
  addEncoded(files: Uint8Array): void {
    this.#encoded.push(files);
  }

  clear(): void {
    this.#edits = new Map();
    this.#encoded = [];
    this.#last = undefined;
  }

  /** What happens to each name in this directory. */
  edits(): ReadonlyMap<Name, Edit> {
    if (this.#encoded.length === 0) return this.#edits;
    const edits = new Map(this.#edits);
    for (const files of this.#encoded) for (const entry of decodeEntries(files)) edits.set(entry.name, entry);
    return edits;
  }

  /** Like `edits`, but without decoding. If a name is in both parts, the encoded file wins. */
  parts(): { edits: ReadonlyMap<Name, Edit>; encoded: readonly Uint8Array[] } {
    return { edits: this.#edits, encoded: this.#encoded };
  }

  #decoded(): Map<Name, Edit> {
    this.#edits = this.edits() as Map<Name, Edit>;
    this.#encoded.length = 0;
    return this.#edits;
  }

  /** Looks up one name. The encoded files are not decoded if the name has a Layer. */
  #step(name: Name): Edit | undefined {
    const edit = this.#edits.get(name);
    return edit instanceof Layer ? edit : this.#decoded().get(name);
  }

  /** Returns the layer of the directory at `path`. Any entry or deletion along the path becomes an opaque layer. */
  at(path: Path): Layer {
    let layer: Layer = this;
    for (const name of namesOf(path)) {
      const edit = layer.#step(name);
      const inner = edit instanceof Layer ? edit : new Layer();
      if (inner !== edit) {
        inner.opaque = edit !== undefined;
        layer.#edits.set(name, inner);
      }
      layer = inner;
    }
    return layer;
  }

  /** The edit at a path, or undefined if this layer has none. */
  get(path: Path): Edit | undefined {
    let edit: Edit | undefined = this;
    for (const name of namesOf(path)) edit = edit instanceof Layer ? edit.#step(name) : undefined;
    return edit;
  }

  /**
   * The created or edited paths whose last component is `name`. The search does not go below a match, and calls
   * `yieldIfOver` after each directory.
   */
  async pathsNamed(name: Name, yieldIfOver: () => Promise<void>): Promise<Path[]> {
    const found: Path[] = [];
    const todo: [Path, Layer][] = [[ROOT, this]];
    for (let next = todo.pop(); next; next = todo.pop()) {
      const [path, layer] = next;
      const mayHave = layer.#edits.has(name) || layer.#encoded.some((files) => toByteString(files).includes(name));
      if (mayHave && layer.edits().get(name)) found.push(join(path, name));
      for (const [child, edit] of layer.#edits)
        if (edit instanceof Layer && child !== name) todo.push([join(path, child), edit]);
      await yieldIfOver();
    }
    return found;
  }

  set(path: Path, entry: Entry | null): void {
    if (path === ROOT) throw new RangeError("The root has no entry.");
    const parent = parentOf(path);
    // Entries arrive grouped by directory, so the last parent is cached. Only a `set` in another directory can
    // detach the cached layer.
    if (this.#last?.[0] !== parent) this.#last = [parent, this.at(parent)];
    this.#last[1].#decoded().set(nameOf(path), entry);
  }
}
