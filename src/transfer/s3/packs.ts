/** Packs on a remote: the store's format, each small enough for one put. */

import { corrupt } from "../../errors.js";
import { ByteWriter } from "../../layers/encoding/bytes.js";
import { type EncodedFrame, hashAt } from "../../layers/packs/frame.js";
import { HASH_BYTES } from "../../layers/packs/object.js";
import { PackLayout, packHeader, TRAILER_BYTES } from "../../layers/packs/pack.js";
import { decodeIndex, type IndexedFrame, indexOffset } from "../../layers/packs/pack-index.js";
import { isId } from "../../platform/ids.js";
import { TaskGroup } from "../../platform/task-group.js";
import type { ListedObject } from "./bucket.js";
import type { Client } from "./client.js";
import type { Epoch } from "./epoch.js";
import { type Kind, newName, PACKS } from "./keys.js";
import type { Locations } from "./table-format.js";

const PACK_BYTES = 8 * 1024 * 1024;
/** A remote has no worker threads, and sorting or parsing a larger index would block the event loop. */
const PACK_OBJECTS = 8 * 1024;
/** Room for a full pack, the frame that takes it past PACK_BYTES, and its index. */
const PACK_BUFFER_BYTES = PACK_BYTES + 1536 * 1024;
const PACKS_AT_ONCE = 4;
/** Larger than the index of a full pack with one more frame. */
const MAX_INDEX_BYTES = 4 * 1024 * 1024;

export interface Uploaded {
  locations: Locations;
  packs: { name: string; size: number }[];
}

function addLocations(locations: Locations, pack: string, frame: IndexedFrame): void {
  const { offset, length, hashes } = frame;
  for (let slot = 0; slot < hashes.length / HASH_BYTES; slot++)
    locations.set(hashAt(frame, slot), { pack, offset, length, slot });
}

/** A pack that is being filled. It copies the frames, and keeps no reference to their bytes. */
class OpenPack {
  readonly name: string;
  readonly layout = new PackLayout();
  readonly bytes: ByteWriter;
  rawBytes = 0;

  /** Reuses an earlier pack's buffer, since new memory is slow to allocate and slow to be freed. */
  constructor(name: string, spare: ByteWriter) {
    this.name = name;
    spare.length = 0;
    this.bytes = spare.raw(packHeader());
  }

  add(frame: EncodedFrame): IndexedFrame {
    this.bytes.raw(frame.bytes);
    for (const size of frame.sizes) this.rawBytes += size;
    return this.layout.add(frame);
  }
}

/**
 * Writes the frames that `produce` adds into packs, and uploads several packs at once. `onStored` gets the
 * uncompressed size of each uploaded pack.
 */
export async function uploadPacks(
  { client, number }: Epoch,
  kind: Kind,
  onStored: (bytes: number) => void | Promise<void>,
  produce: (add: (frame: EncodedFrame) => Promise<void>) => Promise<void>,
): Promise<Uploaded> {
  const uploaded: Uploaded = { locations: new Map(), packs: [] };
  const spare: ByteWriter[] = [];
  await TaskGroup.run(PACKS_AT_ONCE, client.signal, async (jobs) => {
    let open: OpenPack | undefined;
    const send = async (): Promise<void> => {
      if (!open) return;
      const { name, layout, bytes, rawBytes } = open;
      open = undefined;
      await jobs.start(async () => {
        await client.put(PACKS + name, bytes.raw(layout.ending(client.remote.codec)).peek());
        uploaded.packs.push({ name, size: bytes.length });
        spare.push(bytes);
        await onStored(rawBytes);
      });
    };
    await produce(async (frame) => {
      open ??= new OpenPack(
        newName(kind, number),
        spare.pop() ?? new ByteWriter(kind === "bulk" ? PACK_BUFFER_BYTES : undefined),
      );
      addLocations(uploaded.locations, open.name, open.add(frame));
      if (open.layout.length >= PACK_BYTES || open.layout.objects >= PACK_OBJECTS) await send();
    });
    await send();
  });
  return uploaded;
}

/** Lists the packs whose names begin with `prefix`. */
export async function listPacks(client: Client, prefix = "", minKeys?: number): Promise<ListedObject[]> {
  const listed = await client.list(PACKS + prefix, minKeys);
  return listed.map((pack) => ({ ...pack, name: prefix + pack.name })).filter(({ name }) => isId(name));
}

export async function readPackIndex(
  client: Client,
  { name, size }: Pick<ListedObject, "name" | "size">,
): Promise<Locations> {
  const from = (offset: number): Promise<Uint8Array> =>
    client.read(PACKS + name, { offset, length: size - offset });
  if (size < TRAILER_BYTES) throw corrupt("a pack is cut short");
  // Enough for the index where objects average 5 KiB, so that most packs take one request.
  const tailAt = Math.max(0, size - 8192 - Math.ceil(size / 128));
  const tail = await from(tailAt);
  const indexAt = indexOffset(tail, size);
  if (size - indexAt > MAX_INDEX_BYTES || size >= 2 ** 32) throw corrupt("a pack's index is malformed");
  const ending = indexAt >= tailAt ? tail.subarray(indexAt - tailAt) : await from(indexAt);
  await client.remote.timeSlice.yieldIfOver();
  const locations: Locations = new Map();
  for (const frame of decodeIndex(ending, indexAt, client.remote.codec)) addLocations(locations, name, frame);
  return locations;
}
