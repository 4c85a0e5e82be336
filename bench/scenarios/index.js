import { GiB, MiB } from "../results.js";
import { month, watch, watchMany } from "./agent.js";
import { apply } from "./apply.js";
import { hugeTree, largeCalls, manySnapshots, manyWorkspaces, siblings } from "./crowds.js";
import { gc, gcSize } from "./gc.js";
import { crowd, depth, merge } from "./history.js";
import { cycles, eventLoop, manyAtOnce, memoryImage } from "./host.js";
import { cat, exportImage, exportZip, importImage, thin } from "./images.js";
import { inspect, inspectLarge } from "./inspector.js";
import { insert, largeFile } from "./large-files.js";
import { encryption, longHistory, slowLink } from "./moving.js";
import { overlay } from "./overlay.js";
import { reflink } from "./reflink.js";
import { remote, remoteCrowd } from "./remote.js";
import { deepTree, manyFiles, wideDirectory } from "./scale.js";
import { sparse } from "./sparse.js";
import { verifyAll } from "./verify.js";
import { cold, firstSnapshot, fork, revert, snapshot } from "./workspace.js";

/**
 * A scenario yields results. It is given `{ runs, scale, cache }` and a `scratch` of its own. These also get the
 * `site` of each corpus in turn; those that edit it come last.
 */
export const ON_EACH_CORPUS = {
  "first-snapshot": firstSnapshot,
  fork,
  reflink,
  verify: verifyAll,
  export: exportImage,
  zip: exportZip,
  cat,
  inspect,
  import: importImage,
  "event-loop": eventLoop,
  overlay,
  thin,
  encryption,
  "slow-link": slowLink,
  remote,
  snapshot,
  revert,
  apply,
  watch,
  cold,
  merge,
};

/** These run once. Those of gc and of agents use the first `corpus`; the others make their own files. */
export const ONCE = {
  insert,
  depth,
  crowd,
  "gc-size": gcSize,
  gc,
  "large-file": largeFile,
  "at-once": manyAtOnce,
  cycles,
  "inspect-large": inspectLarge,
  "remote-crowd": remoteCrowd,
  "remote-history": longHistory,
  "memory-image": memoryImage,
  sparse,
  "wide-directory": wideDirectory,
  "deep-tree": deepTree,
  "many-files": manyFiles,
  "watch-many": watchMany,
  month,
  "many-workspaces": manyWorkspaces,
  "many-snapshots": manySnapshots,
  "large-calls": largeCalls,
  siblings,
  "huge-tree": hugeTree,
};

/** These take too much time or disk to run unless they are named. */
export const ON_REQUEST = ["huge-tree"];

export const FULL_SCALE = {
  insertBytes: GiB,
  fileBytes: 8 * GiB,
  imageBytes: 10 * GiB,
  depth: 5000,
  snapshots: 50_000,
  history: 200,
  filesEach: 2000,
  cycles: 5000,
  days: 35,
  stepsADay: 500,
  memoryBytes: GiB,
  dirtyBytes: GiB,
  directoryEntries: 100_000,
  remoteSnapshots: 2000,
  movedSnapshots: 1000,
  manyFiles: 1_000_000,
  wideEntries: 200_000,
  treeDepth: 1800,
  sparseBytes: 100 * GiB,
  sparseDataBytes: GiB,
  workspaces: 1000,
  manySnapshots: 100_000,
  listedSnapshots: 20_000,
  listedEntries: 300_000,
  siblings: 100_000,
  hugeFiles: 10_000_000,
};
export const QUICK_SCALE = {
  insertBytes: 16 * MiB,
  fileBytes: 32 * MiB,
  imageBytes: 40 * MiB,
  depth: 50,
  snapshots: 200,
  history: 10,
  filesEach: 20,
  cycles: 50,
  days: 7,
  stepsADay: 2,
  memoryBytes: 32 * MiB,
  dirtyBytes: MiB,
  directoryEntries: 2000,
  remoteSnapshots: 40,
  movedSnapshots: 40,
  manyFiles: 1000,
  wideEntries: 500,
  treeDepth: 20,
  sparseBytes: 800 * MiB,
  sparseDataBytes: 8 * MiB,
  workspaces: 20,
  manySnapshots: 200,
  listedSnapshots: 20,
  listedEntries: 500,
  siblings: 200,
  hugeFiles: 1000,
};
