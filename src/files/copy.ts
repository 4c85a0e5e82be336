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
import type { StageItem, StageOutput } from "./checkout/items.js";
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

/** A file's job reads its metadata along with its bytes. */
function unreadFile(name: Name, size: number): Entry {
  return fileEntry(name, PLAIN_DIRECTORY, { ...EMPTY_CONTENT, size });
}

/** What a layer over `lower` puts in a directory. Only a layer over a tree that is not empty has whiteouts. */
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

/** What the source fell short of the stored tree by, together with what the copy fell short of the source by. */
async function allShortfalls(
  { catalog, objects }: Storage,
  { key }: ScanSource,
  base: Tree,
  own: readonly UnappliedRow[],
): Promise<UnappliedRow[]> {
  const rows = new Map(catalog.directories.unapplied(key).map((row) => [row.path, row]));
  for (const { path, wanted, got } of own) {
    const [inherited, saved] = [rows.get(path), await lookup(objects, base, path)];
    // A copy hashes nothing, so the row names the saved bytes. It then carries a mode only for a file that has those.
    const withBytes = (encoded: Uint8Array): Entry => {
      const entry = decodeEntries(encoded)[0] as Entry;
      return entry.type === "file" && saved?.type === "file" ? fileEntry(entry.name, entry, saved) : entry;
    };
    const carried = carryForward(withBytes(wanted), inherited);
    rows.set(path, unappliedRow(path, carried, got ? withBytes(got) : undefined, inherited?.withheld ?? false));
  }
  return [...rows.values()];
}

/** Has the files that were in use copied again, from one instant, and has them moved to their places. */
function amender(
  storage: Storage,
  scanned: Scanned,
  staging: DirectoryHandle,
  call: CopyCall,
  onFound: (path: Path) => void,
): StageRequest["amend"] {
  const { settings, layer, findings, base } = scanned;
  return async (inUse, finish) => {
    const asked = new Set(inUse);
    const inodes = new Set(findings.linked.filter(({ path }) => asked.has(path)).map(({ version }) => version));
    for (const { path, version } of findings.linked) if (version && inodes.has(version)) asked.add(path);
    // The source's staging name is one that the copy cannot have.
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
  /** The copy's directory, and the references of the source's active snapshot. Without it, every byte is kept. */
  relocation?: { to: string; known: ReferenceRoots };
}

interface Bases {
  /** The active snapshot's tree. */
  base: Tree;
  /** What the copy will be mounted over, and the marks that the mount will heed. */
  lower: Tree;
  marks?: string;
}

/**
 * Copies a directory, which rests on `base`, into `staging` as it is. Nothing passes through the store, so excluded
 * secrets stay out of it.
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

/** Like `copyDirectory`, but makes an upper directory, and so leaves out what is outside the source's focus. */
export async function copyChanges(
  storage: Storage,
  source: ScanSource,
  { base, lower, marks }: Bases,
  staging: DirectoryHandle,
  call: CopyCall,
): Promise<StageOutput> {
  const settings = { ...(await scanSettings(storage, source, false)), hasShortfalls: false };
  const { relocation } = call;
  // A lower layer has the saved bytes, so the copy needs its own of these.
  for (const path of source.subset ? (relocation?.known.keys() ?? []) : [])
    addToSubset(source.subset as PathSubset, path, MAX_DEPTH);
  const findings = await scan(storage, settings, lower, { subset: source.subset }, call);
  const runs = findings.unread.splice(0);
  const layer = await layerOf(storage, findings);
  let bytes = 0;
  for (const run of runs) {
    for (const { name, size } of childrenIn(run.listing))
      layer.set(join(run.directory, name), unreadFile(name, size));
    bytes += run.bytes;
    await storage.context.timeSlice.yieldIfOver();
  }
  for (const { path } of lower.entries > 0 ? findings.linked : []) {
    // An inode lies in one layer, so a symlink or device that has not changed goes where its other names do.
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
  for (const run of relocate ? runs : []) candidatesIn(run.directory, run.names).forEach(consider);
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
  const { place, inodes, mapped, timestamp } = settings;
  const site = {
    staging,
    policy: { trusted: true, marks },
    source: { origin: { place, inodes, mapped }, index: source.index, timestamp },
  };
  const staged = await stage(
    storage,
    {
      site,
      items: itemsOf(storage.objects, layer, lower, linkMarkers(findings.linked)),
      bytes,
      fingerprint: "",
      inUse: findings.unstable,
      amend: amender(storage, { settings, base: lower, layer, findings }, staging, call, consider),
      relocate,
    },
    call,
  );
  return { ...staged, shortfalls: await allShortfalls(storage, source, base, staged.shortfalls) };
}
