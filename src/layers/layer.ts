import { type Name, nameOf, namesOf, type Path, parentOf, ROOT } from "../encoding/paths.js";
import type { Entry, Metadata } from "./entry.js";

/** What happens to one name: it gets an entry (a directory's with all below it), is deleted, or is edited inside. */
export type Edit = Entry | null | Layer;

/** The changes to one directory and, through its edits, to all below it. Later calls win over earlier ones. */
export class Layer {
  readonly edits = new Map<Name, Edit>();
  /** The directory's new metadata, if that changes. */
  metadata: Metadata | undefined;
  /** Hides whatever the tree below had in this directory. */
  opaque = false;
  #last: [Path, Layer] | undefined;

  /** The layer of the directory at `path`. Whatever else this layer had put on the way there is replaced. */
  at(path: Path): Layer {
    let layer: Layer = this;
    for (const name of namesOf(path)) {
      const edit = layer.edits.get(name);
      const inner = edit instanceof Layer ? edit : new Layer();
      if (inner !== edit) {
        inner.opaque = edit !== undefined;
        layer.edits.set(name, inner);
      }
      layer = inner;
    }
    return layer;
  }

  /** What this layer does to a path; undefined if it does not name it. */
  get(path: Path): Edit | undefined {
    let edit: Edit | undefined = this;
    for (const name of namesOf(path)) edit = edit instanceof Layer ? edit.edits.get(name) : undefined;
    return edit;
  }

  set(path: Path, entry: Entry | null): void {
    if (path === ROOT) throw new RangeError("The root has no entry.");
    const parent = parentOf(path);
    // Entries come directory by directory. Nothing can detach the last one's layer but a `set` in another.
    if (this.#last?.[0] !== parent) this.#last = [parent, this.at(parent)];
    this.#last[1].edits.set(nameOf(path), entry);
  }
}
