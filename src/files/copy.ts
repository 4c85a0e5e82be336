import type { LongCall } from "../api/common.js";
import { lookup } from "../layers/directory.js";
import { ancestorsOf, join, MAX_DEPTH, type Name, nameOf, type Path, ROOT } from "../layers/encoding/paths.js";
import {
  directoryEntry,
  EMPTY_CONTENT,
  EMPTY_TREE,
  type Entry,
  fileEntry,
  PLAIN_DIRECTORY,
  type Tree,
} from "../layers/entry.js";
import { decodeEntries } from "../layers/entry-codec.js";
import { Layer } from "../layers/layer.js";
import type { ObjectSource } from "../layers/packs/object.js";
import type { UnappliedRow } from "../store/catalog/directories.js";
import type { Storage } from "../store/storage.js";
import { layerOf } from "./capture/changes.js";
import { linkMarkers } from "./capture/hard-links.js";
import type { StageItem, StageOutput, StageTarget } from "./checkout/items.js";
import { whiteoutAt } from "./checkout/items.js";
import type { Relocate } from "./checkout/relocate.js";
import { type StageRequest, stage } from "./checkout/stage.js";
import { createStaging } from "./checkout/staging.js";
import type { DirectoryHandle } from "./directory.js";
import { erase } from "./erase.js";
import { type InUsePolicy, Recopy, type Scanned } from "./in-use/recopy.js";
import { candidatesIn, rewriteFor } from "./relocate/kinds.js";
import type { ReferenceRoots } from "./relocate/references.js";
import { leadsOutside } from "./relocate/syntax.js";
import { childrenIn } from "./scan/listing.js";
import { scan } from "./scan/scan.js";
import type { ScanSource } from "./scan/source.js";
import { scanSettings } from "./scan/source.js";
import { addToSubset, type PathSubset } from "./scan/subset.js";
import { carryForward, unappliedRow } from "./unapplied.js";

/** A placeholder entry. The job that copies the file reads its metadata along with its bytes. */
function unreadFile(name: Name, size: number): Entry {
  return fileEntry(name, PLAIN_DIRECTORY, { ...EMPTY_CONTENT, size });
}

/** Yields the items that build a layer over `lower`. There are whiteouts only if `lower` is not empty. */
async function* itemsOf(
  objects: ObjectSource,
  root: Layer,
  lower: Tree,
  markers: ReadonlyMap<Path, Path>,
  ready?: ReadonlyMap<Path, StageItem["ready"]>,
): AsyncGenerator<StageItem> {
  const directories: [Path, Layer][] = [[ROOT, root]];
  for (let next = directories.pop(); next; next = directories.pop()) {
    const [at, layer] = next;
    const own = layer.metadata ?? (await lookup(objects, lower, at)) ?? PLAIN_DIRECTORY;
    yield { path: at, at, entry: directoryEntry(nameOf(at), own, EMPTY_TREE) };
    for (const [name, edit] of layer.edits()) {
      const path = join(at, name);
      if (edit instanceof Layer) directories.push([path, edit]);
      else if (edit)
        yield { path, at: path, entry: { ...edit, link: markers.get(path) ?? ROOT }, ready: ready?.get(path) };
      else if (await lookup(objects, lower, path)) yield whiteoutAt(path);
    }
  }
}

/**
 * Combines the metadata that could not be applied to the source with the metadata that could not be applied to the
 * copy.
 */
async function allUnapplied(
  { catalog, objects }: Storage,
  { key }: ScanSource,
  base: Tree,
  own: readonly UnappliedRow[],
): Promise<UnappliedRow[]> {
  const rows = new Map(catalog.directories.unapplied(key).map((row) => [row.path, row]));
  for (const { path, wanted, got } of own) {
    const [inherited, saved] = [rows.get(path), await lookup(objects, base, path)];
    // A copy hashes nothing, so the row gets the hash of the saved content. The row's mode is then carried forward
    // only for a file that still has that content.
    const withBytes = (encoded: Uint8Array): Entry => {
      const entry = decodeEntries(encoded)[0] as Entry;
      return entry.type === "file" && saved?.type === "file" ? fileEntry(entry.name, entry, saved) : entry;
    };
    const carried = carryForward(withBytes(wanted), inherited);
    rows.set(path, unappliedRow(path, carried, got ? withBytes(got) : undefined, inherited?.withheld ?? false));
  }
  return [...rows.values()];
}

/**
 * Returns the step that copies the files in use again, as of one instant, and moves those copies into the staged
 * tree.
 */
function recopyStep(
  storage: Storage,
  scanned: Scanned,
  staging: DirectoryHandle,
  call: CopyCall,
  onFound: (path: Path) => void,
): StageRequest["recopy"] {
  const { settings, layer, findings, base } = scanned;
  return async (inUse, finish) => {
    const asked = new Set(inUse);
    const inodes = new Set(findings.linked.filter(({ path }) => asked.has(path)).map(({ version }) => version));
    for (const { path, version } of findings.linked) if (version && inodes.has(version)) asked.add(path);
    // The scan skips the source's staging name, so no copied file can collide with this directory.
    const copies = createStaging(`${staging.path}/${settings.stagingName}`, staging);
    const { found, added } = await Recopy.make(storage, scanned, { paths: [...asked], copies }, call);
    const ready = new Map<Path, StageItem["ready"]>();
    for (const [path, file] of found) {
      if (file && rewriteFor(path, file.entry.type)) onFound(path);
      if (!file?.copy) continue;
      layer.set(path, unreadFile(nameOf(path), file.stat.size));
      ready.set(path, {
        at: join(settings.stagingName as Path, file.copy),
        entry: fileEntry(nameOf(path), file.entry, EMPTY_CONTENT),
      });
    }
    const items = itemsOf(storage.objects, layer, base, linkMarkers(findings.linked), ready);
    await finish({ items, replaced: [...found.keys(), ...added] });
    await erase(storage, copies.path);
  };
}

export interface CopyCall extends LongCall, InUsePolicy {
  /**
   * The copy's final directory, and the references of the source's active snapshot. If absent, no file is
   * relocated.
   */
  relocation?: { to: string; known: ReferenceRoots };
}

interface Bases {
  /** The active snapshot's tree. */
  base: Tree;
  /** The tree that the copy will be mounted over, and the xattr namespace of that overlay mount. */
  lower: Tree;
  xattrNamespace?: string;
}

/**
 * Copies the current files of a directory into `staging`. `base` is the tree of its active snapshot. Nothing passes
 * through the store, so excluded secrets stay out of the store.
 */
export function copyDirectory(
  storage: Storage,
  source: ScanSource,
  base: Tree,
  staging: DirectoryHandle,
  call: CopyCall,
): Promise<StageOutput> {
  return copyChanges(storage, source, { base, lower: EMPTY_TREE }, staging, call);
}

/**
 * Like `copyDirectory`, but builds an overlay's upper directory, so it omits what is outside the source's path
 * subset.
 */
export async function copyChanges(
  storage: Storage,
  source: ScanSource,
  { base, lower, xattrNamespace }: Bases,
  staging: DirectoryHandle,
  call: CopyCall,
): Promise<StageOutput> {
  const settings = { ...(await scanSettings(storage, source, false)), hasUnapplied: false };
  const { relocation } = call;
  // The lower layer has these files as they were saved, so the copy needs its own relocated versions.
  for (const path of source.subset ? (relocation?.known.keys() ?? []) : [])
    addToSubset(source.subset as PathSubset, path, MAX_DEPTH);
  const findings = await scan(storage, settings, lower, { subset: source.subset }, call);
  const batches = findings.unread.splice(0);
  const layer = await layerOf(storage, findings);
  let bytes = 0;
  for (const batch of batches) {
    for (const { name, size } of childrenIn(batch.listing))
      layer.set(join(batch.directory, name), unreadFile(name, size));
    bytes += batch.bytes;
    await storage.context.timeSlice.yieldIfOver();
  }
  for (const { path } of lower.entries > 0 ? findings.linked : []) {
    // Hard links cannot span overlay layers, so an unchanged symlink or device must join its other names in the
    // upper layer.
    const unchanged = layer.get(path) === undefined && (await lookup(storage.objects, lower, path));
    if (unchanged) layer.set(path, unchanged);
  }
  const relocate: Relocate | undefined = relocation && {
    files: [],
    source: source.directory.path,
    to: relocation.to,
  };
  const candidates = new Set<Path>();
  const consider = (path: Path): void => {
    if (!candidates.has(path)) relocate?.files.push([path, path, relocation?.known.get(path)]);
    candidates.add(path);
  };
  for (const batch of relocate ? batches : []) candidatesIn(batch.directory, batch.names).forEach(consider);
  for (const [path, entry] of findings.edits)
    if (entry?.type === "symlink" && leadsOutside(path, entry.target)) consider(path);
  for (const path of lower.entries > 0 ? (relocation?.known.keys() ?? []) : []) {
    const isUnchanged = [path, ...ancestorsOf([path])].every(
      (at) => layer.get(at) === undefined || layer.get(at) instanceof Layer,
    );
    const entry = isUnchanged && (await lookup(storage.objects, lower, path));
    if (entry && entry.type === "symlink") layer.set(path, entry);
    consider(path);
  }
  const { directory: handle, inodes, mapped, timestamp } = settings;
  const target: StageTarget = {
    staging,
    policy: { trusted: true, xattrNamespace },
    source: { origin: { directory: handle, inodes, mapped }, index: source.index, timestamp },
  };
  const staged = await stage(
    storage,
    {
      target,
      items: itemsOf(storage.objects, layer, lower, linkMarkers(findings.linked)),
      bytes,
      fingerprint: "",
      inUse: findings.unstable,
      recopy: recopyStep(storage, { settings, base: lower, layer, findings }, staging, call, consider),
      relocate,
    },
    call,
  );
  return { ...staged, unapplied: await allUnapplied(storage, source, base, staged.unapplied) };
}
