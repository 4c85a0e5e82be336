/** An image's manifest, which lists its snapshots. */

import * as check from "../../api/check.js";
import { corrupt } from "../../errors.js";
import type { Codec } from "../../layers/packs/object.js";
import { checkDigest, digest, manifestShape, type SnapshotManifest } from "../manifest.js";
import { id, listOf, parseJson, shape } from "../shapes.js";
import { type WorkspaceManifest, workspaceShape } from "../workspace-manifest.js";
import { splitManifest } from "./split-manifest.js";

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

/** Yields to the event loop if it is time. */
export type YieldIfOver = () => Promise<void>;

const BATCH = 256;

/** The manifest's JSON, in parts. */
export async function encodeManifest(
  { snapshots, ...rest }: ImageManifest,
  yieldIfOver?: YieldIfOver,
): Promise<Uint8Array[]> {
  const encoder = new TextEncoder();
  const parts = [encoder.encode('{"snapshots":[')];
  for (let at = 0; at < snapshots.length; at += BATCH) {
    const items = JSON.stringify(snapshots.slice(at, at + BATCH)).slice(1, -1);
    parts.push(encoder.encode(at > 0 ? `,${items}` : items));
    await yieldIfOver?.();
  }
  return [...parts, encoder.encode(`],${JSON.stringify(rest).slice(1)}`)];
}

async function parseManifest(bytes: Uint8Array, yieldIfOver?: YieldIfOver): Promise<ImageManifest> {
  const lists: SnapshotManifest[][] = [];
  const parts = splitManifest(bytes);
  let part = parts.next();
  for (; !part.done; part = parts.next()) {
    lists.push(parseJson(part.value, listOf(manifestShape), "its manifest"));
    await yieldIfOver?.();
  }
  const rest = parseJson<ImageManifest>(part.value, imageShape, "its manifest");
  // Of two keys with one name, the later counts.
  return rest.snapshots.length > 0 ? rest : { ...rest, snapshots: lists.flat() };
}

export async function decodeManifest(
  bytes: Uint8Array,
  codec: Codec,
  yieldIfOver?: YieldIfOver,
): Promise<ImageManifest> {
  const manifest = await parseManifest(bytes, yieldIfOver);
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
    if (later.size % BATCH === 0) await yieldIfOver?.();
  }
  return manifest;
}
