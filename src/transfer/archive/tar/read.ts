import { corrupt, VarveError } from "../../../errors.js";
import { isZeros } from "../../../platform/streams.js";
import type { Input } from "../../input.js";
import { badMember, type OpenMember } from "../member.js";
import { asBuffer, BLOCK, decodeHeader, type Header, paddingAfter, readText } from "./header.js";
import { nameIn, sizeIn, toMember } from "./member.js";
import { decodeRecords, type Records } from "./pax.js";
import { readSparseMap } from "./sparse.js";

/** Room for the longest paths and all the xattrs of an entry, in both of bsdtar's forms. */
const MAX_EXTENSION_BYTES = 8 * 1024 * 1024;
/** Global records are scanned again for each member, so their limit is lower. */
const MAX_GLOBAL_BYTES = 64 * 1024;
const MAX_PADDING_BYTES = 64 * 1024 * 1024;
/** The types that describe the next member. "X" is what Solaris calls "x". */
const EXTENSIONS = "xXgLK";
const VOLUME_LABEL = "V";
const DUMPED_DIRECTORY = "D";
/** Maps the type flags of GNU's long names to the equivalent pax keys. */
const LONG_NAMES: Record<string, string> = { L: "path", K: "linkpath" };

function checkHeaderBytes(length: number, max: number): void {
  if (length <= max) return;
  const message = `The archive has more than ${max} bytes of extended headers for one member. Make it without them.`;
  throw new VarveError("LIMIT_EXCEEDED", message, { limit: "header", max });
}

/**
 * Reads to the end of the input, so that trailing checksums are verified and a second archive is not silently
 * dropped. Returns the number of zeros.
 */
async function readEnding(input: Input): Promise<number> {
  let length = 0;
  for await (const bytes of input.rest()) {
    length += bytes.length;
    if (!isZeros(bytes) || length > MAX_PADDING_BYTES) throw corrupt("it has bytes after its end");
  }
  return length;
}

/**
 * The members of a tar.
 *
 * Only blocks of zeros show that an archive is complete. Some writers leave them out, so it may also end after a
 * member's last block, which is reported to `onMissingEnd`. If the caller checks a digest (`hasDigest`), it may even
 * end after a member's last byte, as the layers of `umoci insert` do.
 */
export async function* readTar(
  input: Input,
  hasDigest: boolean,
  onMissingEnd?: () => void,
): AsyncGenerator<OpenMember> {
  const globals: Records = new Map();
  let globalBytes = 0;

  /** The next member's own header, with the records that come before it. */
  async function readHeaders(records: Records): Promise<[Header, Uint8Array] | undefined> {
    for (let length = 0; ; ) {
      if (isZeros(await input.peek(BLOCK))) {
        if (records.size > 0) throw corrupt("it is cut short");
        return undefined;
      }
      const block = await input.read(BLOCK);
      const header = decodeHeader(block);
      const { flag, size } = header;
      if (!EXTENSIONS.includes(flag) && flag !== VOLUME_LABEL) return [header, block];
      if (!(size >= 0)) throw corrupt("a tar header is malformed");
      length += BLOCK + size;
      if (flag === "g") globalBytes += size;
      checkHeaderBytes(length, MAX_EXTENSION_BYTES);
      checkHeaderBytes(globalBytes, MAX_GLOBAL_BYTES);
      const body = asBuffer(await input.read(size + paddingAfter(size))).subarray(0, size);
      const key = LONG_NAMES[flag];
      if (flag === VOLUME_LABEL) records.clear();
      else if (!key) decodeRecords(body, flag === "g" ? globals : records);
      else if (!records.has(key)) records.set(key, readText(body));
    }
  }

  for (;;) {
    const own: Records = new Map();
    const [header, block] = (await readHeaders(own)) ?? [];
    if (!header || !block) break;
    const records = globals.size === 0 ? own : new Map([...globals, ...own]);
    const stored = sizeIn(header, records);
    const sparse = await readSparseMap(input, block, header, records);
    const member = toMember(header, records, sparse?.size ?? stored);
    const isFile = member.entry?.type === "file";
    if (sparse && !isFile) throw badMember(nameIn(header, records), "malformed", "has holes, but is not a file");
    // An incremental dump lists the names in each directory, which only a restore over an earlier dump needs.
    if (header.flag === DUMPED_DIRECTORY) {
      checkHeaderBytes(stored, MAX_EXTENSION_BYTES);
      await input.read(stored + paddingAfter(stored));
    }
    yield { ...member, data: input, regions: sparse?.regions };
    const padding = isFile ? paddingAfter(stored) : 0;
    if (padding > 0 && !(hasDigest && (await input.peek(1)).length === 0)) await input.read(padding);
  }
  const zeros = await readEnding(input);
  if (!hasDigest && zeros < 2 * BLOCK && zeros % BLOCK !== 0) throw corrupt("it is cut short");
  if (zeros === 0) onMissingEnd?.();
}
