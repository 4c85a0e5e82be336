/** Packs on a remote: the store's format, each small enough for one put. */
import { toByteString, viewOf } from "../encoding/bytes.js";
import { corrupt } from "../errors.js";
import { FRAME_HEADER_BYTES, MAX_FRAME_BYTES, type SealedFrame } from "../objects/frame.js";
import { type Codec, HASH_BYTES, type Hash } from "../objects/object.js";
import {
  END_MAGIC,
  INDEX_ENTRY_BYTES,
  INDEX_HEADER_BYTES,
  PACK_HEADER_BYTES,
  PackLayout,
  packHeader,
  TRAILER_BYTES,
} from "../objects/pack.js";
import { Jobs } from "../platform/jobs.js";
import type { Listed } from "./bucket.js";
import type { Epoch } from "./epoch.js";
import { isId, type Kind, newName, PACKS } from "./keys.js";
import type { Link } from "./link.js";
import type { Places } from "./run-format.js";

const PACK_BYTES = 8 * 1024 * 1024;
/** Sorting an index of more would hold up the event loop. */
const PACK_OBJECTS = 8 * 1024;
const PACKS_AT_ONCE = 4;
/** More than a full pack and one more frame can come to. */
const MAX_INDEX_BYTES = 4 * 1024 * 1024;

export interface Uploaded {
  places: Places;
  packs: { name: string; size: number }[];
}

/** Uses an earlier pack's memory if that will do, since fresh memory is slow, and slow to be given back. */
function join(parts: readonly Uint8Array[], spare: ArrayBufferLike | undefined): Uint8Array {
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  const buffer = spare && spare.byteLength >= length ? spare : new ArrayBuffer(Math.ceil(1.25 * length));
  const bytes = new Uint8Array(buffer, 0, length);
  let filled = 0;
  for (const part of parts) {
    bytes.set(part, filled);
    filled += part.length;
  }
  return bytes;
}

/** Lends `produce` a way to add frames, and stores them in packs, several at once. `onStored` gets their raw bytes. */
export async function uploadPacks(
  { link, number }: Epoch,
  kind: Kind,
  onStored: (bytes: number) => void | Promise<void>,
  produce: (add: (frame: SealedFrame) => Promise<void>) => Promise<void>,
): Promise<Uploaded> {
  const uploaded: Uploaded = { places: new Map(), packs: [] };
  const spare: ArrayBufferLike[] = [];
  await Jobs.run(PACKS_AT_ONCE, link.signal, async (jobs) => {
    const newPack = () => ({
      name: newName(kind, number),
      layout: new PackLayout(),
      parts: [packHeader()],
      rawBytes: 0,
    });
    let open = newPack();
    const send = async (): Promise<void> => {
      const { name, layout, parts, rawBytes } = open;
      if (layout.objects === 0) return;
      open = newPack();
      await jobs.start(async () => {
        const bytes = join([...parts.splice(0), layout.ending(link.site.codec)], spare.pop());
        await link.put(PACKS + name, bytes);
        spare.push(bytes.buffer);
        uploaded.packs.push({ name, size: bytes.length });
        await onStored(rawBytes);
      });
    };
    await produce(async (frame) => {
      const { offset, length } = open.layout.add(frame);
      open.parts.push(frame.bytes);
      frame.sizes.forEach((size, slot) => {
        const hash = toByteString(frame.hashes.subarray(HASH_BYTES * slot, HASH_BYTES * (slot + 1))) as Hash;
        uploaded.places.set(hash, { pack: open.name, offset, length, slot });
        open.rawBytes += size;
      });
      if (open.layout.length >= PACK_BYTES || open.layout.objects >= PACK_OBJECTS) await send();
    });
    await send();
  });
  return uploaded;
}

/** Those whose names begin with `prefix`. */
export async function listPacks(link: Link, prefix = "", enough?: number): Promise<Listed[]> {
  const listed = await link.list(PACKS + prefix, enough);
  return listed.map((pack) => ({ ...pack, name: prefix + pack.name })).filter(({ name }) => isId(name));
}

/** Where the index begins, by the last bytes of a pack. */
function indexOffset(tail: Uint8Array, size: number): number {
  if (tail.length < TRAILER_BYTES || toByteString(tail.subarray(-END_MAGIC.length)) !== END_MAGIC)
    throw corrupt("a pack is cut short");
  const offset = Number(viewOf(tail).getBigUint64(tail.length - TRAILER_BYTES, true));
  const length = size - TRAILER_BYTES - offset;
  if (length < INDEX_HEADER_BYTES || length > MAX_INDEX_BYTES || size >= 2 ** 32)
    throw corrupt("a pack's index is malformed");
  return offset;
}

/** What a pack holds, by its index and trailer, which begin at `indexAt`. */
export function decodeEnding(pack: string, ending: Uint8Array, indexAt: number, codec: Codec): Places {
  const index = ending.subarray(0, -TRAILER_BYTES);
  if (
    index.length < INDEX_HEADER_BYTES ||
    codec.hash(index) !== toByteString(ending.subarray(index.length + 8, -END_MAGIC.length))
  )
    throw corrupt("a pack's index does not match its checksum");
  const view = viewOf(index);
  const frames = view.getUint32(4, true);
  const entriesAt = INDEX_HEADER_BYTES + 8 * frames;
  if (entriesAt + INDEX_ENTRY_BYTES * view.getUint32(8, true) !== index.length)
    throw corrupt("a pack's index is malformed");
  const offsetOf = (frame: number): number =>
    frame < frames ? Number(view.getBigUint64(INDEX_HEADER_BYTES + 8 * frame, true)) : indexAt;
  const places: Places = new Map();
  for (let at = entriesAt; at < index.length; at += INDEX_ENTRY_BYTES) {
    const frame = view.getUint32(at + HASH_BYTES, true);
    const offset = offsetOf(frame);
    const length = offsetOf(frame + 1) - offset;
    const fits = offset >= PACK_HEADER_BYTES && offset + length <= indexAt;
    if (!fits || length <= FRAME_HEADER_BYTES || length > FRAME_HEADER_BYTES + MAX_FRAME_BYTES)
      throw corrupt("a pack's index is malformed");
    const hash = toByteString(index.subarray(at, at + HASH_BYTES)) as Hash;
    places.set(hash, { pack, offset, length, slot: view.getUint16(at + HASH_BYTES + 4, true) });
  }
  return places;
}

export async function readPackIndex(link: Link, { name, size }: Pick<Listed, "name" | "size">): Promise<Places> {
  const from = (offset: number): Promise<Uint8Array> => link.read(PACKS + name, { offset, length: size - offset });
  if (size < TRAILER_BYTES) throw corrupt("a pack is cut short");
  // Enough for the index where objects average 5 KiB, so that most packs take one request.
  const tailAt = Math.max(0, size - 8192 - Math.ceil(size / 128));
  const tail = await from(tailAt);
  const indexAt = indexOffset(tail, size);
  const ending = indexAt >= tailAt ? tail.subarray(indexAt - tailAt) : await from(indexAt);
  await link.site.pace.breathe();
  return decodeEnding(name, ending, indexAt, link.site.codec);
}
