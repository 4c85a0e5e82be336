/** Decodes directory listings, whose format is described in native/format/listing.h. */
import { type ByteString, ByteWriter, toByteString } from "../../layers/encoding/bytes.js";
import type { Name } from "../../layers/encoding/paths.js";
import { FILE_TYPES, type FileType, type Stat, sameVersion, type Version } from "../../platform/files.js";

const TYPE_MASK = 15;
const REGULAR = 8;
const UNCACHEABLE = 16;
const LINKED = 32;
const MOUNT = 64;

/**
 * One name in a listing. A subdirectory has only a name and a type, since its stat is taken when the scan visits
 * it.
 */
export interface Child {
  name: Name;
  type: FileType;
  size: number;
  /** Whether any later change to the file is sure to change its listing. */
  isCacheable: boolean;
  isLinked: boolean;
  isMount: boolean;
  /** The bytes of the listing that describe this child. */
  encoded: ByteString;
}

/**
 * Reads a listing as a string, since strings are cheap to compare and slice. Only the addon produces listings, so
 * they are not validated.
 */
class TextReader {
  readonly text: string;
  at = 0;

  constructor(text: string) {
    this.text = text;
  }

  uint(): number {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.text.charCodeAt(this.at++);
      value += (byte & 127) * scale;
      if (!(byte > 127)) return value;
    }
  }

  int(): number {
    const value = this.uint();
    return value % 2 === 0 ? value / 2 : -(value + 1) / 2;
  }

  /** Skips a length-prefixed field, and returns the offset of its content. */
  skipSized(): number {
    const length = this.uint();
    this.at += length;
    return this.at - length;
  }
}

export function* childrenIn(listing: ByteString): Generator<Child> {
  for (const reader = new TextReader(listing); reader.at < listing.length; ) {
    const start = reader.at;
    const name = listing.slice(reader.skipSized(), reader.at) as Name;
    const flags = reader.uint();
    const type = FILE_TYPES[flags & TYPE_MASK] ?? "socket";
    const size = type === "directory" ? 0 : reader.uint();
    if (type !== "directory") reader.skipSized();
    if (flags & LINKED) reader.uint();
    yield {
      name,
      type,
      size,
      isCacheable: !(flags & UNCACHEABLE),
      isLinked: !!(flags & LINKED),
      isMount: !!(flags & MOUNT),
      encoded: listing.slice(start, reader.at) as ByteString,
    };
  }
}

/** Decodes the version of a non-directory. The listing includes the device only for a hard-linked file. */
export function listedVersion({ encoded, isLinked }: Child, device = 0): Version {
  const reader = new TextReader(encoded);
  reader.skipSized();
  const [, size] = [reader.uint(), reader.uint(), reader.uint()];
  const [mtime, mtimeNs] = [reader.int(), reader.uint()];
  const [ctime, ctimeNs] = [mtime + reader.int(), mtimeNs ^ reader.uint()];
  const [, inodeHigh, inodeLow] = [reader.uint(), reader.uint(), reader.uint()];
  return { size, mtime, mtimeNs, ctime, ctimeNs, inodeHigh, inodeLow, device: isLinked ? reader.uint() : device };
}

export function isAsListed(child: Child, stat: Stat): boolean {
  return child.type === stat.type && sameVersion(listedVersion(child, stat.device), stat);
}

/** An uncacheable child, with only a name and optionally a size. */
export function uncachedFile(name: Name, size = 0): Child {
  const writer = new ByteWriter()
    .sized(name)
    .uint(REGULAR | UNCACHEABLE)
    .uint(size)
    .sized("");
  const encoded = toByteString(writer.peek());
  return { name, type: "file", size, isCacheable: false, isLinked: false, isMount: false, encoded };
}

/**
 * Marks names as uncacheable in a listing. It is used for files that changed or appeared after the directory was
 * listed.
 */
export function withUncached(listing: ByteString, names: ReadonlySet<Name>): ByteString {
  const others = [...childrenIn(listing)].filter(({ name }) => !names.has(name));
  const uncacheable = [...names].map((name) => uncachedFile(name));
  return [...others, ...uncacheable].map(({ encoded }) => encoded).join("") as ByteString;
}
