/**
 * Turns a directory into a stored tree, without writing in the directory. There are two steps, `readChanges` and
 * `buildTree`, so that a host needs to freeze its sandbox only for the first.
 */

import type { LongCall } from "../../api/common.js";
import { applyLayer } from "../../layers/apply.js";
import type { Name, Path } from "../../layers/encoding/paths.js";
import type { Tree } from "../../layers/entry.js";
import type { DirectoryUpdate } from "../../store/catalog/directories.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import { DOT_GIT } from "../git/names.js";
import type { InUsePolicy } from "../in-use/recopy.js";
import type { ReferenceRoots } from "../relocate/references.js";
import type { FileBatch } from "../scan/file-batches.js";
import { Aliases } from "../scan/file-batches.js";
import type { Findings, ScanSettings } from "../scan/findings.js";
import type { LeftOutReason } from "../scan/index-file.js";
import { scan } from "../scan/scan.js";
import type { ScanSource } from "../scan/source.js";
import { scanSettings } from "../scan/source.js";
import type { Timestamp } from "../timestamp.js";
import { scanChanged } from "../watch/scan-changed.js";
import { Changes, layerOf } from "./changes.js";
import { markHardLinks } from "./hard-links.js";
import { readFilesInUse } from "./in-use.js";
import { IndexUpdate } from "./index-update.js";
import type { Read, ReadSettings } from "./read.js";
import { readFiles } from "./read.js";
import { findReferences } from "./references.js";
import { skipContent } from "./skip-content.js";

/** A capture with more files than this to read must first acquire one of the store's permits for large captures. */
const MANY_FILES = 1000;

export interface CaptureCall extends LongCall {
  rescan?: boolean;
  /**
   * `scratch` is a directory for temporary copies. Without this option, files that are in use are stored as they
   * are read.
   */
  inUse?: InUsePolicy & { scratch: string };
  /**
   * Picks the files whose content the caller does not need. They are not read, and get a placeholder hash that
   * matches no content.
   */
  skipContentOf?: (batch: FileBatch) => Promise<ReadonlySet<Name>>;
}

export interface Captured {
  tree: Tree;
  /** The base tree that `tree` was built from, and the paths named `.git` that differ from it. */
  over?: { base: Tree; dotGits: Path[] };
  /** What is on disk but not in the tree. */
  leftOut: Map<Path, LeftOutReason>;
  unstable: Path[];
  /** Files whose times do not show whether they have changed since the capture. */
  uncacheable: Path[];
  /** Other files that a process may have open for writing. */
  open: Path[];
  /** Files with several names. */
  linked: Path[];
  references?: ReferenceRoots;
  /** Everything written before this time is in the tree. Absent if nothing was read. */
  timestamp?: Timestamp;
  /** The update to apply to the index and the catalog, once the draft's objects are committed. */
  update: DirectoryUpdate;
}

async function findChanges(
  storage: Storage,
  source: ScanSource,
  base: Tree,
  call: CaptureCall,
): Promise<[ScanSettings, Findings]> {
  const { known, nested } = source;
  const settings = await scanSettings(storage, source, !call.rescan);
  if (!known) return [settings, await scan(storage, settings, base, source, call)];
  const findings = await scanChanged(storage, settings, base, { known, nested }, call);
  return findings ? [settings, findings] : findChanges(storage, { ...source, known: undefined }, base, call);
}

/** Finds how a directory differs from `base`, and stores the new content in the draft. */
export async function readChanges(
  storage: Storage,
  draft: Draft,
  source: ScanSource,
  base: Tree,
  call: CaptureCall,
): Promise<Changes> {
  const [settings, findings] = await findChanges(storage, source, base, call);
  const unread = findings.unread.splice(0);
  const isLarge = unread.reduce((sum, { count }) => sum + count, 0) > MANY_FILES;
  const release = isLarge ? await storage.largeCaptures.acquire({ signal: call.signal }) : undefined;
  try {
    const changes = new Changes({ storage, draft, settings, base, findings }, await layerOf(storage, findings));
    await readChangedFiles(changes, unread, call);
    const reread = call.inUse ? await readFilesInUse(changes, call.inUse, call) : [];
    if (source.relocation) await findReferences(changes, source.relocation, unread, reread);
    return changes;
  } finally {
    release?.();
  }
}

/** A hard-linked file is read only once, unless it changed while it was read. */
async function readChangedFiles(changes: Changes, unread: readonly FileBatch[], call: CaptureCall): Promise<void> {
  const { storage, draft, settings } = changes;
  const { directory: handle, inodes, mapped, timestamp } = settings;
  const reading: ReadSettings = {
    origin: { directory: handle, inodes, mapped },
    timestamp,
    skipsInUse: call.inUse !== undefined,
  };
  const [aliases, skipped] = [new Aliases(), [] as Read[]];
  const needed = call.skipContentOf ? await skipContent(unread, call.skipContentOf, skipped) : unread;
  const reads = await readFiles(storage, draft, reading, aliases.firstNames(needed), call);
  const again = await changes.addReads(reads.concat(skipped), aliases);
  await changes.addReads(await readFiles(storage, draft, reading, again, call), new Aliases());
}

/**
 * Builds the tree without reading the directory again. `isNextBase` means that the next scan will compare against
 * this tree.
 */
export async function buildTree(changes: Changes, isNextBase = false): Promise<Captured> {
  const { draft, base, layer, findings, settings } = changes;
  // The packs are synced and registered while the tree is built.
  draft.session?.registerEarly();
  const unapplied = await markHardLinks(changes);
  const index = new IndexUpdate(changes, isNextBase);
  // Only a capture that is stored records its repositories.
  const over = draft.session && { base, dotGits: await layer.pathsNamed(DOT_GIT, () => draft.yieldIfOver()) };
  const tree = await applyLayer(draft, base, layer, (path, { hash }, edited, applied) => {
    index.noteTree(path, hash, edited);
    // The draft has these entries now, in pages.
    applied.clear();
  });
  return {
    tree,
    over,
    leftOut: new Map(findings.leftOut),
    unstable: findings.unstable,
    uncacheable: [...changes.problems.keys()],
    open: changes.open,
    linked: findings.linked.map(({ path }) => path),
    references: await changes.references?.finish(tree),
    timestamp: settings.timestamp,
    update: { ...(await index.finish()), unapplied },
  };
}
