/** An image's manifest, which lists its snapshots. */

import * as check from "../../api/check.js";
import { corrupt } from "../../errors.js";
import type { Codec } from "../../layers/packs/object.js";
import { checkDigest, digest, manifestShape, type SnapshotManifest } from "../manifest.js";
import { id, listOf, parseJson, shape } from "../shapes.js";
import { type WorkspaceManifest, workspaceShape } from "../workspace-manifest.js";

export interface ImageManifest {
  snapshots: SnapshotManifest[];
  /** The snapshot whose objects a thin image leaves out. It is null for a full image. */
  base: { id: string; digest: string } | null;
  /** In an export with history: the snapshot that was named, and its workspace if that is known. */
  history?: { tip: string; workspace: WorkspaceManifest | null };
}

const imageShape = shape(
  { snapshots: listOf(manifestShape), base: check.orNull(shape({ id, digest })) },
  { history: shape({ tip: id, workspace: check.orNull(workspaceShape) }) },
);

export function encodeManifest(manifest: ImageManifest): Uint8Array {
  return new TextEncoder().encode(JSON.stringify(manifest));
}

export function decodeManifest(bytes: Uint8Array, codec: Codec): ImageManifest {
  const manifest = parseJson<ImageManifest>(bytes, imageShape, "its manifest");
  const later = new Set(manifest.snapshots.map((snapshot) => snapshot.id));
  if (later.size === 0 || later.size < manifest.snapshots.length)
    throw corrupt("its manifest lists no snapshot, or one twice");
  if (manifest.history && !later.has(manifest.history.tip))
    throw corrupt("its history is that of another snapshot");
  for (const snapshot of manifest.snapshots) {
    if (snapshot.ancestors.some((ancestor) => later.has(ancestor)))
      throw corrupt("a snapshot comes before its ancestor");
    later.delete(snapshot.id);
    checkDigest(snapshot, codec);
  }
  return manifest;
}
