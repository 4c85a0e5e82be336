/**
 * Turns a directory into a stored tree, and never writes in it. That takes two calls, so that a host need freeze its
 * sandbox only for the first: `readChanges`, then `buildTree`.
 */

import type { LongCall } from "../../api/common.js";
import { applyLayer } from "../../layers/apply.js";
import type { Name, Path } from "../../layers/encoding/paths.js";
import type { Tree } from "../../layers/entry.js";
import type { Layer } from "../../layers/layer.js";
import type { DirectoryUpdate } from "../../store/catalog/directories.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import type { InUsePolicy } from "../in-use/recopy.js";
import type { ReferenceRoots } from "../relocate/references.js";
import type { FileBatch } from "../scan/file-batches.js";
import { Aliases } from "../scan/file-batches.js";
import type { LeftOutReason } from "../scan/index-file.js";
import { scan } from "../scan/scan.js";
import type { ScanSource } from "../scan/source.js";
import { scanSettings } from "../scan/source.js";
import type { Timestamp } from "../timestamp.js";
import { Changes, layerOf } from "./changes.js";
import { markHardLinks } from "./hard-links.js";
import { readFilesInUse } from "./in-use.js";
import { IndexUpdate } from "./index-update.js";
import type { Read } from "./read.js";
import { readFiles } from "./read.js";
import { findReferences } from "./references.js";
import { skipContent } from "./skip-content.js";

/** With this many files to read, a capture waits for one of the store's places for large ones. */
const MANY_FILES = 1000;

export interface CaptureCall extends LongCall {
  rescan?: boolean;
  /** With a directory for copies. Without this, files that are in use are taken as they are read. */
  inUse?: InUsePolicy & { scratch: string };
  /** Picks the files whose content is of no use to the caller. They are not read, and get a content that matches none. */
  skipContentOf?: (run: FileBatch) => Promise<ReadonlySet<Name>>;
}

export interface Captured {
  tree: Tree;
  /** How the tree was made. */
  over?: { base: Tree; layer: Layer };
  /** What is on disk but not in the tree. */
  leftOut: Map<Path, LeftOutReason>;
  unstable: Path[];
  /** Files whose times do not tell whether they are still as in the tree. */
  unsettled: Path[];
  references?: ReferenceRoots;
  /** What was written before this is in the tree. Absent if nothing was read. */
  timestamp?: Timestamp;
  /** For the index and the catalog, once the draft's objects are committed. */
  update: DirectoryUpdate;
}

/** Finds how a directory differs from `base`, and stores the new content in the draft. */
export async function readChanges(
  storage: Storage,
  draft: Draft,
  source: ScanSource,
  base: Tree,
  call: CaptureCall,
): Promise<Changes> {
  const settings = await scanSettings(storage, source, !call.rescan);
  const findings = await scan(storage, settings, base, source, call);
  const unread = findings.unread.splice(0);
  const isLarge = unread.reduce((sum, { count }) => sum + count, 0) > MANY_FILES;
  const leave = isLarge ? await storage.largeCaptures.acquire({ signal: call.signal }) : undefined;
  try {
    const changes = new Changes({ storage, draft, settings, base, findings }, await layerOf(storage, findings));
    await readChangedFiles(changes, unread, call);
    const reread = call.inUse ? await readFilesInUse(changes, call.inUse, call) : [];
    if (source.relocation) await findReferences(changes, source.relocation, unread, reread);
    return changes;
  } finally {
    leave?.();
  }
}

/** The names of a file that has several are read once, unless it changed meanwhile. */
async function readChangedFiles(changes: Changes, unread: readonly FileBatch[], call: CaptureCall): Promise<void> {
  const { storage, draft, settings } = changes;
  const { place, inodes, mapped, timestamp } = settings;
  const reading = { origin: { place, inodes, mapped }, timestamp, skipsInUse: call.inUse !== undefined };
  const [aliases, skipped] = [new Aliases(), [] as Read[]];
  const needed = call.skipContentOf ? await skipContent(unread, call.skipContentOf, skipped) : unread;
  const reads = await readFiles(storage, draft, reading, aliases.firstNames(needed), call);
  const again = await changes.addReads(reads.concat(skipped), aliases);
  await changes.addReads(await readFiles(storage, draft, reading, again, call), new Aliases());
}

/** It reads nothing more from the directory. With `isNextBase`, the next scan will be against this tree. */
export async function buildTree(changes: Changes, isNextBase = false): Promise<Captured> {
  const { draft, base, layer, findings, settings } = changes;
  // The packs are synced and entered while the tree is built.
  draft.session?.enterAhead();
  const shortfalls = await markHardLinks(changes);
  const index = new IndexUpdate(changes, isNextBase);
  const tree = await applyLayer(draft, base, layer, (path, { hash }, edited) => index.noteTree(path, hash, edited));
  return {
    tree,
    over: { base, layer },
    leftOut: new Map(findings.leftOut),
    unstable: findings.unstable,
    unsettled: [...changes.problems.keys()],
    references: await changes.references?.finish(tree),
    timestamp: settings.timestamp,
    update: { ...(await index.finish()), unapplied: shortfalls },
  };
}
