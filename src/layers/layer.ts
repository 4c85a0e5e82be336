import { toByteString } from "./encoding/bytes.js";
import { join, type Name, nameOf, namesOf, type Path, parentOf, ROOT } from "./encoding/paths.js";
import type { Entry, Metadata } from "./entry.js";
import { decodeEntries } from "./entry-codec.js";

/** What happens to one name: it gets an entry (a directory's with all below it), is deleted, or is edited inside. */
export type Edit = Entry | null | Layer;

/** The changes to one directory and, through its edits, to all below it. Later calls win over earlier ones. */
export class Layer {
  /** The directory's new metadata, if that changes. */
  metadata: Metadata | undefined;
  /** Hides whatever the tree below had in this directory. */
  opaque = false;
  #edits = new Map<Name, Edit>();
  #encoded: Uint8Array[] = [];
  #last: [Path, Layer] | undefined;

  /**
   * Adds files, under names that hold no layer. They stay encoded until one of them is asked for, which takes a fraction
   * of the memory.
   */
  addEncoded(files: Uint8Array): void {
    this.#encoded.push(files);
  }

  /** What happens to each name in this directory. */
  edits(): ReadonlyMap<Name, Edit> {
    if (this.#encoded.length === 0) return this.#edits;
    const edits = new Map(this.#edits);
    for (const files of this.#encoded) for (const entry of decodeEntries(files)) edits.set(entry.name, entry);
    return edits;
  }

  /** The same in two parts, with nothing decoded. The encoded files win. */
  parts(): { edits: ReadonlyMap<Name, Edit>; encoded: readonly Uint8Array[] } {
    return { edits: this.#edits, encoded: this.#encoded };
  }

  #decoded(): Map<Name, Edit> {
    this.#edits = this.edits() as Map<Name, Edit>;
    this.#encoded.length = 0;
    return this.#edits;
  }

  /** Decodes nothing on the way to a directory. */
  #step(name: Name): Edit | undefined {
    const edit = this.#edits.get(name);
    return edit instanceof Layer ? edit : this.#decoded().get(name);
  }

  /** The layer of the directory at `path`. Whatever else this layer had put on the way there is replaced. */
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

  /** What this layer does to a path; undefined if it does not name it. */
  get(path: Path): Edit | undefined {
    let edit: Edit | undefined = this;
    for (const name of namesOf(path)) edit = edit instanceof Layer ? edit.#step(name) : undefined;
    return edit;
  }

  /** The paths with this last name that it makes or edits, other than those below one of them. */
  *pathsNamed(name: Name): Generator<Path> {
    const todo: [Path, Layer][] = [[ROOT, this]];
    for (let next = todo.pop(); next; next = todo.pop()) {
      const [path, layer] = next;
      const mayHave = layer.#edits.has(name) || layer.#encoded.some((files) => toByteString(files).includes(name));
      if (mayHave && layer.edits().get(name)) yield join(path, name);
      for (const [child, edit] of layer.#edits)
        if (edit instanceof Layer && child !== name) todo.push([join(path, child), edit]);
    }
  }

  set(path: Path, entry: Entry | null): void {
    if (path === ROOT) throw new RangeError("The root has no entry.");
    const parent = parentOf(path);
    // Entries come directory by directory. Nothing can detach the last one's layer but a `set` in another.
    if (this.#last?.[0] !== parent) this.#last = [parent, this.at(parent)];
    this.#last[1].#decoded().set(nameOf(path), entry);
  }
}
