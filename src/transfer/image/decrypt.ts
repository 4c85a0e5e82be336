/** Reads an encrypted image, which is a list of keys and then a plain image in segments. It runs in a browser too. */
import { LRUCache } from "lru-cache";
import type { RangeSource } from "../../layers/packs/pack-reader.js";
import type { Ciphers } from "../encryption/ciphers.js";
import {
  isEncrypted,
  MAGIC,
  missingKey,
  nameAfter,
  notEncrypted,
  readHeader,
  unlock,
} from "../encryption/header.js";
import { UserKey } from "../encryption/key.js";
import {
  plainLength,
  SEGMENT_BYTES,
  SegmentReader,
  STORED_SEGMENT_BYTES,
  segmentsOf,
} from "../encryption/segments.js";
import type { Input } from "../input.js";

const SUBJECT = "The image";
/** An image is read in many small pieces, most of them from its index. */
const CACHED_SEGMENTS = 64;

/** Returns undefined for a plain image. With a key that is refused, since anyone could have made it. */
async function open(
  peek: (length: number) => Promise<Uint8Array>,
  key: string | undefined,
  ciphers: Ciphers,
): Promise<{ start: number; reader: () => SegmentReader } | undefined> {
  const given = key === undefined ? undefined : new UserKey(key, ciphers);
  if (!isEncrypted(await peek(MAGIC.length))) {
    if (given) throw notEncrypted(SUBJECT);
    return undefined;
  }
  if (!given) throw missingKey(SUBJECT);
  const header = await readHeader(peek, SUBJECT, ciphers);
  const { master } = await unlock(header, given, SUBJECT, ciphers);
  return {
    start: header.bytes.length,
    reader: () => new SegmentReader(master, nameAfter(header, "image"), ciphers),
  };
}

/** Returns a function that gives the plain image, each time with an empty cache. */
export async function decryptedRanges(
  source: RangeSource,
  key: string | undefined,
  ciphers: Ciphers,
): Promise<() => RangeSource> {
  const opened = await open((length) => source.read(0, length), key, ciphers);
  if (!opened) return () => source;
  const size = plainLength(source.size - opened.start);
  return () => {
    const [reader, cache] = [opened.reader(), new LRUCache<number, Uint8Array>({ max: CACHED_SEGMENTS })];
    const read: RangeSource["read"] = async (offset, wanted) => {
      const length = Math.max(0, Math.min(wanted, size - offset));
      // The last segment may be empty. Whoever reads up to the end must still find it, and nothing after it.
      const isAtEnd = offset + length >= size;
      const span = segmentsOf(offset, isAtEnd ? length + 1 : length);
      const isSingle = span.length === STORED_SEGMENT_BYTES;
      const plain =
        (isSingle && cache.get(span.first)) ||
        reader.range(span.first, await source.read(opened.start + span.offset, span.length), isAtEnd);
      if (isSingle) cache.set(span.first, plain);
      return plain.subarray(offset % SEGMENT_BYTES, (offset % SEGMENT_BYTES) + length);
    };
    return { size, read };
  };
}

/** Returns the plain image's bytes, or undefined if the input is plain. */
export async function decryptedStream(
  input: Input,
  key: string | undefined,
  ciphers: Ciphers,
): Promise<AsyncIterable<Uint8Array> | undefined> {
  const opened = await open((length) => input.peek(length), key, ciphers);
  if (!opened) return undefined;
  await input.read(opened.start);
  async function* segments(reader: SegmentReader): AsyncGenerator<Uint8Array> {
    for (let number = 0; ; number++) {
      const stored = await input.readUpTo(STORED_SEGMENT_BYTES);
      yield reader.segment(number, stored);
      if (stored.length < STORED_SEGMENT_BYTES) return;
    }
  }
  return segments(opened.reader());
}
