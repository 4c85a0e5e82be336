import { type Hash, NO_HASH, type ObjectSource } from "../objects/object.js";
import { type Extent, readExtentPage } from "./content.js";
import { decodeDirectoryPage } from "./directory.js";

export interface ObjectVisitor {
  /**
   * Returns whether to look inside. A file may hold the very bytes of a node, so having seen a hash as a chunk is
   * no reason to skip it as a node.
   */
  node(hash: Hash): boolean;
  chunk(hash: Hash): void;
}

/** Visits the objects that the directory with this top page needs, in the order of a walk. */
export async function visitObjects(objects: ObjectSource, top: Hash, visitor: ObjectVisitor): Promise<void> {
  async function visitExtents(span: Extent, height?: number): Promise<void> {
    if (!visitor.node(span.hash)) return;
    const page = await readExtentPage(objects, span, height);
    for (const extent of page.extents) {
      if (page.height > 0) await visitExtents(extent, page.height - 1);
      else if (extent.hash !== NO_HASH) visitor.chunk(extent.hash);
    }
  }

  async function visitDirectory(hash: Hash, height?: number): Promise<void> {
    if (hash === NO_HASH || !visitor.node(hash)) return;
    const page = decodeDirectoryPage(await objects.get(hash), height);
    if (page.refs) {
      for (const ref of page.refs) await visitDirectory(ref.hash, page.height - 1);
      return;
    }
    for (const entry of page.entries) {
      if (entry.type === "directory") await visitDirectory(entry.tree.hash);
      else if (entry.type !== "file" || entry.size === 0) continue;
      else if (entry.listed) await visitExtents({ length: entry.size, hash: entry.hash });
      else visitor.chunk(entry.hash);
    }
  }

  await visitDirectory(top);
}
