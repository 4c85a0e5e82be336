import * as fs from "node:fs";
import { join } from "node:path";
import { setXattr } from "../../test/support/disk.js";
import { DISKS } from "./story.js";

/** The disks' own directories, which are there from the start. */
const TOPS = new Map(DISKS.map((disk) => [disk, { type: "directory", mode: 0o755 }]));

/** The files that some of a history's events lead to. */
export class Image {
  #states = new Map();

  static of(events) {
    const image = new Image();
    for (const event of events) image.apply(event);
    return image;
  }

  #state(node) {
    if (!this.#states.has(node))
      this.#states.set(node, { mode: node.mode, xattrs: new Map(), entries: new Map(), size: 0, edits: [] });
    return this.#states.get(node);
  }

  find(path) {
    const [disk, ...names] = path.split("/");
    return names.reduce((node, name) => node && this.#state(node).entries.get(name), TOPS.get(disk));
  }

  sizeOf(node) {
    return this.#state(node).size;
  }

  apply(event) {
    if (event.kind === "name") return this.#rename(event);
    if (event.kind === "sync" || event.kind === "mark") return;
    const state = this.#state(event.nodes[0]);
    if (event.kind === "chmod") state.mode = event.mode;
    else if (event.kind === "xattr") state.xattrs.set(event.name, event.value);
    else state.edits.push(event);
    if (event.kind === "truncate") state.size = event.size;
    if (event.kind === "write") state.size = Math.max(state.size, event.offset + event.bytes.length);
  }

  /** A rename is whole or lost, as on any journalling filesystem, and is lost with the name that it moves. */
  #rename({ node, from, to, swap }) {
    const at = ([directory, name]) => this.#state(directory).entries.get(name);
    if ((from && at(from) !== node) || (swap && at(to) !== swap)) return;
    if (from) this.#state(from[0]).entries.delete(from[1]);
    if (to) this.#state(to[0]).entries.set(to[1], node);
    if (swap) this.#state(from[0]).entries.set(from[1], swap);
  }

  #contentOf(node) {
    const { size, edits } = this.#state(node);
    const content = Buffer.alloc(size);
    for (const edit of edits) {
      if (edit.kind === "truncate") content.fill(0, Math.min(size, edit.size));
      else if (edit.offset < size) edit.bytes.copy(content, edit.offset);
    }
    return content;
  }

  /** Replaces what is in `root`. */
  writeTo(root) {
    const written = new Map();
    const write = (node, path) => {
      const { mode, xattrs, entries } = this.#state(node);
      if (node.type === "symlink") return fs.symlinkSync(node.target, path);
      if (node.type === "directory") fs.mkdirSync(path, { recursive: true });
      else if (written.has(node)) fs.linkSync(written.get(node), path);
      else fs.writeFileSync(path, this.#contentOf(node));
      written.set(node, path);
      for (const [name, child] of entries) write(child, join(path, name));
      for (const [name, value] of xattrs) setXattr(path, name, value);
      fs.chmodSync(path, mode);
    };
    for (const [disk, top] of TOPS) {
      fs.rmSync(join(root, disk), { recursive: true, force: true });
      write(top, join(root, disk));
    }
  }
}
