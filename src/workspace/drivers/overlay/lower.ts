/** Which cached layer an overlay workspace is to rest on. */
import type { LongCall } from "../../../api/common.js";
import { rootsOf } from "../../../layers/entry-codec.js";
import type { Saved } from "../../../store/catalog/snapshots.js";
import type { Mounting } from "../../../store/catalog/workspaces.js";
import type { Storage } from "../../../store/storage.js";
import { type HeldLayer, holdLayer } from "./cache/cache.js";
import { type Lower, lowerOf } from "./cache/layer.js";
import type { XattrNamespace } from "./support.js";

/** Keeps the search's cost the same at any depth of chain. */
const MAX_ANCESTORS = 32;

interface Wanted {
  /** Undefined for the empty tree. */
  saved: Saved | undefined;
  /** The snapshot that it is, or rests on. */
  snapshot: string | null;
  marks: XattrNamespace;
  /** What the workspace rests on now. */
  current?: Mounting;
}

function* relativesOf({ catalog }: Storage, { snapshot, marks, current }: Wanted): Generator<Lower> {
  const first = catalog.snapshots.get(snapshot ?? "");
  for (let row = first, count = 0; row && count < MAX_ANCESTORS; count++) {
    yield lowerOf(rootsOf(row).files, row.trusted, marks);
    row = catalog.snapshots.get(row.parent ?? "");
  }
  const taker = catalog.workspaces.get(first?.workspace ?? "");
  if (taker?.mounting) yield taker.mounting;
  if (current) yield current;
}

export function holdLayerOf(storage: Storage, wanted: Wanted, call: LongCall): Promise<HeldLayer> {
  const { saved, marks } = wanted;
  const lower = lowerOf(rootsOf(saved).files, saved?.trusted ?? true, marks);
  return holdLayer(storage, lower, relativesOf(storage, wanted), call);
}
