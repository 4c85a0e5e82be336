/**
 * A stored file may contain the path of the directory where it was created, and a checkout elsewhere rewrites that
 * path. This module does the reverse: it finds the files that refer to the workspace, and restores the path that
 * they are saved with.
 */

import { unlessDamage } from "../../errors.js";
import { piecesOf } from "../../layers/content.js";
import { diffTrees } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import { fromByteString, toByteString } from "../../layers/encoding/bytes.js";
import { ancestorsOf, fromText, type Path, parentOf } from "../../layers/encoding/paths.js";
import { type Entry, fileEntry, sameContent, type Tree } from "../../layers/entry.js";
import { Layer } from "../../layers/layer.js";
import { NO_HASH, type ObjectSource } from "../../layers/packs/object.js";
import { closeUnlocked } from "../../platform/host-locks.js";
import type { Draft } from "../../store/packs/draft.js";
import type { DirectoryHandle } from "../directory.js";
import { readSmallFile } from "../opener.js";
import { candidatesIn, MAX_BYTES, rewriteFor } from "../relocate/kinds.js";
import { type ReferenceRoots, RootFinder, refersTo } from "../relocate/references.js";
import type { Rewrite } from "../relocate/syntax.js";
import { leadsOutside } from "../relocate/syntax.js";
import type { FileBatch } from "../scan/file-batches.js";
import type { Changes } from "./changes.js";

export interface Relocation {
  /** The references of the capture's base tree. */
  known: ReferenceRoots;
  /** False if checkouts in this workspace leave the saved bytes unchanged. */
  relocates: boolean;
}

/** A symlink's target, or a small file's bytes. */
export async function storedText(objects: ObjectSource, entry: Entry | undefined): Promise<string | undefined> {
  if (entry?.type !== "file" || entry.size > MAX_BYTES) return entry?.type === "symlink" ? entry.target : undefined;
  const bytes = new Uint8Array(entry.size);
  for await (const { offset, extent } of piecesOf(objects, entry))
    if (extent.hash !== NO_HASH) bytes.set(await objects.get(extent.hash, extent.length), offset);
  return toByteString(bytes);
}

export class ReferenceFinder {
  readonly #draft: Draft;
  readonly #handle: DirectoryHandle;
  readonly #base: Tree;
  readonly #relocation: Relocation;
  readonly #roots: RootFinder;
  readonly #found: ReferenceRoots = new Map();

  constructor(draft: Draft, handle: DirectoryHandle, base: Tree, relocation: Relocation) {
    this.#draft = draft;
    this.#handle = handle;
    this.#base = base;
    this.#relocation = relocation;
    this.#roots = new RootFinder(handle.path);
  }

  /** Given an entry as it was read, returns the entry to save instead, or undefined if they are the same. */
  async check(path: Path, entry: Entry): Promise<Entry | undefined> {
    const rewrite = rewriteFor(path, entry.type);
    const bytes = entry.type === "file" ? rewrite && readSmallFile(this.#handle, path, MAX_BYTES) : undefined;
    const text = bytes ? toByteString(bytes) : entry.type === "symlink" ? entry.target : undefined;
    if (!rewrite || text === undefined) return undefined;
    const { known, relocates } = this.#relocation;
    const [root, old] = [this.#roots.find(text, rewrite), known.get(path)];
    if (root === undefined) {
      if (old !== undefined && refersTo(text, rewrite, old)) this.#found.set(path, old);
      return undefined;
    }
    this.#found.set(path, root);
    const [origin = root] = old === undefined ? known.values() : [old];
    if (!relocates || origin === root) return undefined;
    const saved = await this.#asSaved(path, text, rewrite, root, origin);
    // Keep the entry if the rewrite cannot be reversed, or the file has been written since it was captured.
    if (
      saved === undefined ||
      (bytes && !sameContent(entry, fileEntry(entry.name, entry, await this.#draft.contentOf(bytes))))
    )
      return undefined;
    this.#found.set(path, origin);
    if (entry.type === "symlink") return { ...entry, target: saved as Path };
    return fileEntry(entry.name, entry, await this.#draft.putFile(fromByteString(saved as Path)));
  }

  /** Returns a text that a checkout would rewrite to exactly `text`, preferring the text in the base tree. */
  async #asSaved(
    path: Path,
    text: string,
    rewrite: Rewrite,
    root: string,
    origin: string,
  ): Promise<string | undefined> {
    const base = await lookup(this.#draft, this.#base, path)
      .then((entry) => storedText(this.#draft, entry))
      .catch(unlessDamage);
    const current = fromText(this.#handle.path);
    return [base, rewrite(text, root, origin)].find(
      (each) => each !== undefined && rewrite(each, origin, current) === text,
    );
  }

  /** The references of the finished tree. */
  async finish(tree: Tree): Promise<ReferenceRoots> {
    const roots = new Map(this.#relocation.known);
    const above = ancestorsOf(roots.keys());
    const differences = diffTrees(this.#draft, this.#base, tree, { descend: ({ path }) => above.has(path) });
    for await (const { path, before, after } of roots.size > 0 ? differences : [])
      if (!before || !after || !sameContent(before, after)) roots.delete(path);
    for (const [path, root] of this.#found) roots.set(path, root);
    return roots;
  }
}

/** Looks for references in the files that were read or read again, and in the symlinks that changed. */
export async function findReferences(
  changes: Changes,
  relocation: Relocation,
  read: readonly FileBatch[],
  reread: readonly Path[],
): Promise<void> {
  const { storage, draft, settings, base, findings, layer } = changes;
  const finder = new ReferenceFinder(draft, settings.directory, base, relocation);
  const { timeSlice } = storage.context;
  const files = (await timeSlice.map(read, (batch) => candidatesIn(batch.directory, batch.names))).flat();
  const links = findings.edits.filter(
    ([path, entry]) => entry?.type === "symlink" && leadsOutside(path, entry.target),
  );
  for (const path of new Set([...files, ...links.map(([path]) => path), ...reread])) {
    const entry = layer.get(path);
    const saved = entry && !(entry instanceof Layer) && (await finder.check(path, entry));
    if (saved) changes.set(parentOf(path), saved);
    await timeSlice.yieldIfOver();
  }
  closeUnlocked();
  changes.references = finder;
}
