/** Finds a zip's central directory, and lists its records. */
import { fromRandomAccessReaderPromise, RandomAccessReader, type Entry as ZipRecord } from "yauzl";
import { corrupt, VarveError } from "../../../errors.js";
import { isZeros } from "../../../platform/streams.js";
import { notAnImage } from "../../errors.js";
import { CENTRAL_BYTES, MAX_16, SIGNATURES } from "./format.js";
import type { ZipSource } from "./source.js";

const END_BYTES = 22;
const LOCATOR_BYTES = 20;
const END64_BYTES = 56;
/** Room for the longest comment, and for the zeros with which bsdtar pads what it writes to a pipe. */
const TAIL_BYTES = 256 * 1024;

class Reader extends RandomAccessReader {
  readonly #source: ZipSource;

  constructor(source: ZipSource) {
    super();
    this.#source = source;
  }

  override read(
    into: Buffer,
    offset: number,
    length: number,
    position: number,
    done: (error: Error | null) => void,
  ) {
    this.#source.read(position, length).then((bytes) => {
      bytes.copy(into, offset);
      done(null);
    }, done);
  }
}

/** The library checks that a zip64 end record is where the locator says. */
async function directoryBytes64(source: ZipSource, locator: Buffer): Promise<number> {
  const end = await source.read(Number(locator.readBigUInt64LE(8)), END64_BYTES);
  return Number(end.readBigUInt64LE(40));
}

/** The end record of a zip that is a member of a cut-off one is told apart by where it says its directory is. */
async function findEnd(source: ZipSource): Promise<{ size: number; directoryBytes: number } | undefined> {
  const start = Math.max(0, source.size - TAIL_BYTES);
  const tail = await source.read(start, source.size - start);
  for (let at = tail.length - END_BYTES; at >= 0; at--) {
    if (tail.readUInt32LE(at) !== SIGNATURES.end) continue;
    const [disk, directoryBytes, offset] = [
      tail.readUInt16LE(at + 4),
      tail.readUInt32LE(at + 12),
      tail.readUInt32LE(at + 16),
    ];
    const end = at + END_BYTES + tail.readUInt16LE(at + 20);
    if (end > tail.length || !isZeros(tail.subarray(end))) continue;
    if (disk !== 0 && disk !== MAX_16) {
      const message = 'The input is one part of a split zip. Join the parts with "zip -s 0".';
      throw new VarveError("UNSUPPORTED", message, { reason: "format", format: "zip" });
    }
    const isZip64 = at >= LOCATOR_BYTES && tail.readUInt32LE(at - LOCATOR_BYTES) === SIGNATURES.locator64;
    const size = start + end;
    if (isZip64) return { size, directoryBytes: await directoryBytes64(source, tail.subarray(at - LOCATOR_BYTES)) };
    if (offset + directoryBytes === start + at) return { size, directoryBytes };
  }
  return undefined;
}

function explained(error: unknown): unknown {
  if (error instanceof VarveError || !(error instanceof Error)) return error;
  if (!error.message.includes("encryption")) return corrupt(`its zip directory is malformed (${error.message})`);
  return new VarveError("UNSUPPORTED", "The zip is encrypted. Make it without a password.", {
    reason: "encrypted",
  });
}

/** `startsAsZip` tells a zip that has lost its end from a file of another kind. */
export async function* recordsOf(source: ZipSource, startsAsZip: boolean): AsyncGenerator<ZipRecord> {
  const end = await findEnd(source);
  if (!end && !startsAsZip) throw notAnImage("it is not a zip");
  if (!end) throw corrupt("it is cut short, or has other bytes where a zip's directory should end");
  let listed = 0;
  try {
    const zip = await fromRandomAccessReaderPromise(new Reader(source), end.size, { decodeStrings: false });
    for await (const record of zip.eachEntry()) {
      listed += CENTRAL_BYTES + record.fileNameLength + record.extraFieldLength + record.fileCommentLength;
      yield record;
    }
  } catch (error) {
    throw explained(error);
  }
  // The library goes by the count of records, so a count that is too low would lose members.
  if (listed !== end.directoryBytes) throw corrupt("its zip directory does not match its count of members");
}
