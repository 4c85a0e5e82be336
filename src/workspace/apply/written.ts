/** Records what an apply has written, for its undo point. */
import { createHash } from "node:crypto";
import type { CheckoutPlan } from "../../files/checkout/plan.js";
import { kindOf } from "../../layers/describe.js";
import { walkTree } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import { parsePath, toText } from "../../layers/encoding/paths.js";
import { EMPTY_TREE, type Entry, type Tree, treeOf } from "../../layers/entry.js";
import { encodeEntries } from "../../layers/entry-codec.js";
import type { ObjectSource } from "../../layers/packs/object.js";

export function writtenPaths({ moves, directories }: CheckoutPlan): string[] {
  return [...moves, ...directories.filter(kindOf)].map(({ path }) => toText(path));
}

/** Hashes the entries at and below the paths, ignoring their mtimes. */
export async function fingerprintAt(objects: ObjectSource, tree: Tree, paths: readonly string[]): Promise<string> {
  const hash = createHash("sha256");
  const add = (path: string, entry: Entry): void => {
    const timeless = { ...entry, mtime: 0, mtimeNs: 0, ...(entry.type === "directory" && { tree: EMPTY_TREE }) };
    hash.update(`${path}\0`).update(encodeEntries([timeless]));
  };
  for (const top of paths.map(parsePath)) {
    const entry = await lookup(objects, tree, top);
    if (entry) add(top, entry);
    for await (const { path, after } of walkTree(objects, treeOf(entry))) add(path, after);
  }
  return hash.digest("hex");
}
