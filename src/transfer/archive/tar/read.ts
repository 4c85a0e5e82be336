import { corrupt, VarveError } from "../../../errors.js";
import { isZeros } from "../../../platform/streams.js";
import type { Input } from "../../input.js";
import { asBuffer, BLOCK, decodeHeader, type Header, paddingAfter, readText } from "./header.js";
import { type Member, toMember } from "./member.js";
import { decodeRecords, type Records } from "./pax.js";

/** Room for the longest paths and all the xattrs of an entry, in both of bsdtar's forms. */
const MAX_EXTENSION_BYTES = 8 * 1024 * 1024;
/** Global records are scanned again for each member, so their limit is lower. */
const MAX_GLOBAL_BYTES = 64 * 1024;
const MAX_PADDING_BYTES = 64 * 1024 * 1024;
/** Maps the type flags of GNU's long names to the equivalent pax keys. */
const LONG_NAMES: Record<string, string> = { L: "path", K: "linkpath" };

function checkHeaderBytes(length: number, max: number): void {
  if (length <= max) return;
  const message = `The archive has more than ${max} bytes of extended headers for one member. Make it without them.`;
  throw new VarveError("LIMIT_EXCEEDED", message, { limit: "header", max });
}

/**
 * Reads to the end of the input, so that trailing checksums are verified and a second archive is not silently
 * dropped.
 */
async function readEnding(input: Input, minimum: number): Promise<void> {
  let length = 0;
  for await (const bytes of input.rest()) {
    length += bytes.length;
    if (!isZeros(bytes) || length > MAX_PADDING_BYTES) throw corrupt("it has bytes after its end");
  }
  if (length < minimum) throw corrupt("it is cut short");
}

/**
 * The members of a tar. The caller reads each file's bytes from `input` before it asks for the next member.
 *
 * Only the final two blocks of zeros show that an archive is complete. If the caller checks a digest instead
 * (`hasDigest`), the archive may end after any member's last byte, as the layers of `umoci insert` do.
 */
export async function* readTar(input: Input, hasDigest: boolean): AsyncGenerator<Member> {
  const globals: Records = new Map();
  let globalBytes = 0;

  /** The next member's own header, with the records that come before it. */
  async function readHeaders(records: Records): Promise<Header | undefined> {
    for (let length = 0; ; ) {
      const block = await input.peek(BLOCK);
      if (isZeros(block)) {
        if (records.size > 0) throw corrupt("it is cut short");
        return undefined;
      }
      const header = decodeHeader(await input.read(BLOCK));
      const { flag, size } = header;
      if (!"xgLK".includes(flag)) return header;
      if (!(size >= 0)) throw corrupt("a tar header is malformed");
      length += BLOCK + size;
      if (flag === "g") globalBytes += size;
      checkHeaderBytes(length, MAX_EXTENSION_BYTES);
      checkHeaderBytes(globalBytes, MAX_GLOBAL_BYTES);
      const body = asBuffer(await input.read(size + paddingAfter(size))).subarray(0, size);
      const key = LONG_NAMES[flag];
      if (!key) decodeRecords(body, flag === "g" ? globals : records);
      else if (!records.has(key)) records.set(key, readText(body));
    }
  }

  for (;;) {
    const records: Records = new Map();
    const header = await readHeaders(records);
    if (!header) return readEnding(input, hasDigest ? 0 : 2 * BLOCK);
    const member = toMember(header, globals.size === 0 ? records : new Map([...globals, ...records]));
    const padding = member.entry?.type === "file" ? paddingAfter(member.entry.size) : 0;
    yield member;
    if (padding > 0 && (await input.peek(1)).length > 0) await input.read(padding);
  }
}
