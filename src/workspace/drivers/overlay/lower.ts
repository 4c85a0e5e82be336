/** Chooses the cached layer on which an overlay workspace is mounted. */
import type { LongCall } from "../../../api/common.js";
import { rootsOf } from "../../../layers/entry-codec.js";
import type { Saved } from "../../../store/catalog/snapshots.js";
import type { Mounting } from "../../../store/catalog/workspaces.js";
import type { Storage } from "../../../store/storage.js";
import { type HeldLayer, holdLayer } from "./cache/cache.js";
import { type Lower, lowerOf } from "./cache/layer.js";
import type { XattrNamespace } from "./support.js";

/** Bounds the cost of the search in a long chain of snapshots. */
const MAX_ANCESTORS = 32;

interface Wanted {
  /** Undefined for the empty tree. */
  saved: Saved | undefined;
  /** The snapshot that has this content, or on which the content is based. */
  snapshot: string | null;
  marks: XattrNamespace;
  /** The workspace's current mount. */
  current?: Mounting;
}

function* relativesOf({ catalog }: Storage, { snapshot, marks, current }: Wanted): Generator<Lower> {
  const first = catalog.snapshots.get(snapshot ?? "");
  for (let row = first, count = 0; row && count < MAX_ANCESTORS; count++) {
    yield lowerOf(rootsOf(row).files, row.trusted, marks);
    row = catalog.snapshots.get(row.parent ?? "");
  }
  const source = catalog.workspaces.get(first?.workspace ?? "");
  if (source?.mounting) yield source.mounting;
  if (current) yield current;
}

export function holdLayerOf(storage: Storage, wanted: Wanted, call: LongCall): Promise<HeldLayer> {
  const { saved, marks } = wanted;
  const lower = lowerOf(rootsOf(saved).files, saved?.trusted ?? true, marks);
  return holdLayer(storage, lower, relativesOf(storage, wanted), call);
}
