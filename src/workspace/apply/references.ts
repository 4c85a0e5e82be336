/**
 * A relocated file contains its workspace's path, which differs between the sides of an apply. That difference must
 * not count as a change.
 */

import { MAX_BYTES, rewriteFor } from "../../files/relocate/kinds.js";
import type { ReferenceRoots } from "../../files/relocate/references.js";
import { applyLayer } from "../../layers/apply.js";
import { lookup } from "../../layers/directory.js";
import type { ByteString } from "../../layers/encoding/bytes.js";
import type { Path } from "../../layers/encoding/paths.js";
import { type Entry, sameContent, type Tree } from "../../layers/entry.js";
import { Layer } from "../../layers/layer.js";
import type { ThreeSides } from "../../layers/merge/entries.js";
import type { Draft } from "../../store/packs/draft.js";
import type { FileTexts } from "./texts.js";

export interface Side {
  tree: Tree;
  references: ReferenceRoots;
}

/**
 * Returns the three trees, with the base and theirs rewritten to name the same directory as ours, or else
 * `workspacePath`. No other directory's path can then appear in the merge result.
 */
export async function withOurRoots(
  draft: Draft,
  texts: FileTexts,
  sides: ThreeSides<Side>,
  workspacePath: string,
): Promise<ThreeSides<Tree>> {
  const layers = { base: new Layer(), theirs: new Layer() };
  for (const path of new Set([...sides.base.references.keys(), ...sides.theirs.references.keys()])) {
    const root = sides.ours.references.get(path) ?? workspacePath;
    if ([sides.base, sides.theirs].every(({ references }) => (references.get(path) ?? root) === root)) continue;
    // A rewrite may change more than the path, so two files are equal if they would be checked out the same.
    const byCheckout = new Map<string, ByteString>();
    for (const name of ["ours", "base", "theirs"] as const) {
      const entry = await lookup(draft, sides[name].tree, path);
      const rewrite = entry && rewriteFor(path, entry.type);
      if (!entry || !rewrite || (entry.type === "file" && entry.size > MAX_BYTES)) continue;
      const text = await (name === "ours" ? texts.live(path, entry) : texts.stored(path, entry));
      const from = sides[name].references.get(path);
      const to = (directory: string) => (from && from !== directory ? rewrite(text, from, directory) : text);
      const key = `${entry.type} ${to(workspacePath)}`;
      const saved = byCheckout.get(key) ?? (to(root) as ByteString);
      byCheckout.set(key, saved);
      if (name === "ours" || saved === text) continue;
      const content = entry.type === "file" ? await texts.put(saved) : { target: saved };
      layers[name].set(path, { ...entry, ...content } as Entry);
    }
  }
  return {
    base: await applyLayer(draft, sides.base.tree, layers.base),
    ours: sides.ours.tree,
    theirs: await applyLayer(draft, sides.theirs.tree, layers.theirs),
  };
}

/** Returns the references of the merged tree. `renamed` gives the old paths of renamed files that were merged. */
export async function mergedReferences(
  draft: Draft,
  { ours, theirs }: ThreeSides<Side>,
  merged: Tree,
  renamed: ReadonlyMap<Path, Path>,
  workspacePath: string,
): Promise<ReferenceRoots> {
  const roots: ReferenceRoots = new Map();
  for (const path of new Set([...ours.references.keys(), ...theirs.references.keys(), ...renamed.keys()])) {
    const entry = await lookup(draft, merged, path);
    if (!entry || !rewriteFor(path, entry.type)) continue;
    const old = await lookup(draft, ours.tree, path);
    const isOurs = old !== undefined && sameContent(old, entry);
    const from = renamed.get(path) ?? path;
    const isTheirs = !isOurs && (theirs.references.has(path) || theirs.references.has(from));
    const root = ours.references.get(from) ?? ours.references.get(path) ?? (isTheirs ? workspacePath : undefined);
    if (root !== undefined) roots.set(path, root);
  }
  return roots;
}
