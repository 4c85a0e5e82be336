import { importedTars, importedZips, ociLayouts, tarMembers } from "./archives.js";
import { addBase, importedImages, manifests, openedImages } from "./images.js";
import { browserFrames, frames, packs } from "./packs.js";
import { directoryPages, extentPages, roots } from "./pages.js";
import { pulledRemotes, remoteDocuments, remoteIndexes } from "./remotes.js";
import { rebuiltStores, scannedPacks, snapshotRecords } from "./stores.js";
import { paths, units } from "./texts.js";

/**
 * `feed` makes one input, gives it to a parser, throws if the outcome is wrong, and says whether it was accepted.
 * `inputs` is the count at full scale, and `rate` the usual chance of a fault at each step of making one.
 */
export const TARGETS = {
  paths: { feed: paths, inputs: 10_000, rate: 0.15 },
  units: { feed: units, inputs: 5000, rate: 0.2 },
  roots: { feed: roots, inputs: 18_000, rate: 0.12 },
  directoryPages: { feed: directoryPages, inputs: 40_000, rate: 0.03 },
  extentPages: { feed: extentPages, inputs: 15_000, rate: 0.1 },
  frames: { feed: frames, inputs: 17_000, rate: 0.4 },
  browserFrames: { feed: browserFrames, inputs: 5000, rate: 0.7 },
  packs: { feed: packs, inputs: 12_000, rate: 0.2 },
  manifests: { feed: manifests, inputs: 18_000, rate: 0.1 },
  tarMembers: { feed: tarMembers, inputs: 16_000, rate: 0.02 },
  snapshotRecords: { feed: snapshotRecords, inputs: 10_000, rate: 0.1 },
  scannedPacks: { feed: scannedPacks, inputs: 4000, rate: 0.2 },
  remoteDocuments: { feed: remoteDocuments, inputs: 12_000, rate: 0.15 },
  remoteIndexes: { feed: remoteIndexes, inputs: 6000, rate: 0.12 },
  openedImages: { feed: openedImages, inputs: 6000, rate: 0.015 },
  importedImages: { feed: importedImages, inputs: 2600, rate: 0.02, hasStore: true, prepare: addBase },
  importedTars: { feed: importedTars, inputs: 1600, rate: 0.03, hasStore: true },
  importedZips: { feed: importedZips, inputs: 1600, rate: 0.012, hasStore: true },
  ociLayouts: { feed: ociLayouts, inputs: 800, rate: 0.012, hasStore: true },
  pulledRemotes: { feed: pulledRemotes, inputs: 800, rate: 0.015, hasStore: true },
  rebuiltStores: { feed: rebuiltStores, inputs: 200, rate: 0.015 },
};
