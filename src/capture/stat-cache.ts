/**
 * The stat cache has one record for each directory. It says: while the directory lists exactly so, its files are
 * those of the stored directory with this hash.
 *
 * That stays true whatever happens to snapshots and selections, so only a reboot invalidates a record, and any may
 * be dropped. A stale one only fails to match.
 */
import { statfsSync } from "node:fs";
import type { KeptPath } from "../api/workspaces.js";
import { ByteReader, ByteWriter, MAX_INT } from "../encoding/bytes.js";
import type { Name } from "../encoding/paths.js";
import type { Entry } from "../layers/entry.js";
import { decodeEntries, encodeEntries } from "../layers/entry-codec.js";
import type { Hash } from "../objects/object.js";
import { type Directory, type FileType, inodeKey, type Listing, type Stat, using } from "../platform/files.js";
import { bootId } from "../platform/processes.js";
import type { Context } from "../storage/context.js";
import type { Place } from "./place.js";

export type UncoveredReason = Exclude<KeptPath["reason"], "holds-kept-paths" | "open-log">;

export interface CacheRecord {
  /** The fingerprint of the rules that decided `uncovered`. */
  rules: string;
  tree: Hash;
  /** What `versionOf` said just before the listing was made. Empty for a directory with xattrs. */
  version: string;
  listing: Uint8Array;
  /** The entries that a scan needs even where nothing changed, which spares it reading the stored directory. */
  outline: Entry[];
  uncovered: [Name, UncoveredReason][];
}

export function inOutline(entry: Entry): boolean {
  return entry.type === "directory" || entry.link !== "";
}

const VERSION = 1;

let boot: string | undefined;

/** A record holds until the next boot only: a power loss can keep a file's new times, and lose its new bytes. */
function thisBoot(): string {
  boot ??= bootId().slice(-12);
  return boot;
}

export function encodeRecord({ rules, tree, version, listing, outline, uncovered }: CacheRecord): Uint8Array {
  const writer = new ByteWriter()
    .uint(VERSION)
    .sized(thisBoot())
    .sized(rules)
    .sized(tree)
    .sized(version)
    .block(listing)
    .block(encodeEntries(outline));
  for (const [name, reason] of uncovered) writer.sized(name).sized(reason);
  return writer.take();
}

/** A record that cannot be read is as good as none. */
export function decodeRecord(bytes: Uint8Array | undefined): CacheRecord | undefined {
  if (!bytes) return undefined;
  try {
    const reader = new ByteReader(bytes);
    if (reader.uint() !== VERSION || reader.sized() !== thisBoot()) return undefined;
    const record: CacheRecord = {
      rules: reader.sized(),
      tree: reader.sized() as Hash,
      version: reader.sized(),
      listing: reader.block(),
      outline: decodeEntries(reader.block()),
      uncovered: [],
    };
    while (!reader.done) record.uncovered.push([reader.sized(), reader.sized() as UncoveredReason]);
    return record;
  } catch {
    return undefined;
  }
}

/**
 * A time on the workspace's filesystem, taken before its files are read. One that changed at or after it may change
 * again within the same tick, unseen, so its stat is not recorded: it is in doubt until a later scan reads it again.
 */
export interface Stamp {
  seconds: number;
  nanoseconds: number;
}

/** Whether the last change to an inode came before a stamp. */
export function isBefore(
  { ctime, ctimeNs }: Pick<Stat, "ctime" | "ctimeNs">,
  { seconds, nanoseconds }: Stamp,
): boolean {
  return ctime < seconds || (ctime === seconds && ctimeNs < nanoseconds);
}

/** Unlike its ctime, this says nothing of a file that has only been renamed, or has lost another name. */
export function isWrittenSince(stat: Stat, stamp: Stamp): boolean {
  return !isBefore(stat, stamp) && !isBefore({ ctime: stat.mtime, ctimeNs: stat.mtimeNs }, stamp);
}

/** Whether a file may have been written since the stamp. In its very tick, that matters only if it still can be. */
export function isRecent(stat: Stat, stamp: Stamp, hasNoWriters: boolean): boolean {
  const isSameTick = stat.ctime === stamp.seconds && stat.ctimeNs === stamp.nanoseconds;
  return isSameTick ? !hasNoWriters : !isBefore(stat, stamp);
}

/** Covers FAT's two-second ticks, where only the system's clock can be asked. */
const CLOCK_MARGIN_SECONDS = 3;

export function takeStamp({ files, layout }: Context, place: Place): Stamp {
  const probe = (path: string): Stat | undefined =>
    using(files.openDirectory(path), (directory) => directory.probeClock());
  // The store's own directory, where it shares the filesystem, so that nothing at all happens in the workspace.
  const inStore = probe(layout.root);
  const stat = inStore?.device === place.device ? inStore : probe(place.path);
  if (stat) return { seconds: stat.ctime, nanoseconds: stat.ctimeNs };
  return { seconds: Math.floor(Date.now() / 1000) - CLOCK_MARGIN_SECONDS, nanoseconds: 0 };
}

/** ext4, XFS, btrfs and tmpfs. FAT, FUSE and network filesystems may change a directory's names and not its ctime. */
const VERSIONING_FILESYSTEMS = new Set([0xef53, 0x58465342, 0x9123683e, 0x01021994]);

/** Whether `versionOf` can be used in a place. */
export function hasVersions({ path }: Place): boolean {
  return process.platform === "linux" && VERSIONING_FILESYSTEMS.has(statfsSync(path).type);
}

/** While a directory has this version, it has the same names and xattrs, which need not be listed. Empty if it is in doubt. */
export function versionOf(directory: Stat, stamp: Stamp): string {
  return isBefore(directory, stamp) ? `${inodeKey(directory)}:${directory.ctime}.${directory.ctimeNs}` : "";
}

/** Room enough for most names and their stat. */
const LISTED_BYTES = 48;
const IN_DOUBT = 0;
const TYPE_CODES: Record<FileType, number> = {
  directory: 1,
  file: 2,
  symlink: 3,
  fifo: 4,
  socket: 5,
  "char-device": 6,
  "block-device": 7,
};

/** What must match for a file to be trusted. */
type Seen = Pick<Stat, "mode" | "size" | "inodeHigh" | "inodeLow" | "mtime" | "mtimeNs" | "ctime" | "ctimeNs">;

/** Whether a listing can hold the stat. Times get half the range, so that the difference of any two fits. */
function fits({ size, mtime, ctime }: Seen): boolean {
  return size <= Number.MAX_SAFE_INTEGER && Math.abs(mtime) < MAX_INT / 2 && Math.abs(ctime) < MAX_INT / 2;
}

/** Neighbours have close inodes and times, so those are written as differences: 16 bytes a file, plus its name. */
class ListingWriter {
  readonly bytes: ByteWriter;
  #inode = 0;
  #mtime = 0;
  #ctime = 0;

  constructor(bytes = new ByteWriter()) {
    this.bytes = bytes;
  }

  add(name: Name, code: number, seen?: Seen): void {
    this.bytes.sized(name).uint(code);
    if (!seen) return;
    this.bytes
      .uint(seen.mode)
      .uint(seen.size)
      .uint(seen.inodeHigh)
      .int(seen.inodeLow - this.#inode);
    this.bytes
      .int(seen.mtime - this.#mtime)
      .uint(seen.mtimeNs)
      .int(seen.ctime - this.#ctime)
      .uint(seen.ctimeNs);
    this.#inode = seen.inodeLow;
    this.#mtime = seen.mtime;
    this.#ctime = seen.ctime;
  }
}

function* readListing(listing: Uint8Array): Generator<[name: Name, code: number, seen?: Seen]> {
  const reader = new ByteReader(listing);
  let last = { inodeLow: 0, mtime: 0, ctime: 0 };
  while (!reader.done) {
    const name = reader.sized();
    const code = reader.uint();
    if (code <= TYPE_CODES.directory) {
      yield [name, code];
      continue;
    }
    const seen: Seen = {
      mode: reader.uint(),
      size: reader.uint(),
      inodeHigh: reader.uint(),
      inodeLow: last.inodeLow + reader.int(),
      mtime: last.mtime + reader.int(),
      mtimeNs: reader.uint(),
      ctime: last.ctime + reader.int(),
      ctimeNs: reader.uint(),
    };
    last = seen;
    yield [name, code, seen];
  }
}

/** The numbers of a `Seen`. */
const SEEN_FIELDS = 8;

export function namesIn({ listing }: CacheRecord): Listing {
  const reader = new ByteReader(listing);
  const listed: Listing = { names: [], isDirectory: [] };
  while (!reader.done) {
    listed.names.push(reader.sized());
    const code = reader.uint();
    listed.isDirectory.push(code === TYPE_CODES.directory);
    if (code > TYPE_CODES.directory) reader.skipNumbers(SEEN_FIELDS);
  }
  return listed;
}

/** A directory as it is on disk. */
export interface Observed {
  /** In the filesystem's order. A directory has no stat: it is looked at when it is visited. */
  children: [name: Name, stat: Stat | undefined][];
  listing: Uint8Array;
  doubtful: boolean;
}

/** `mapped` names files whose times mean nothing. */
export function observe(
  directory: Directory,
  { names, isDirectory }: Listing,
  stamp: Stamp,
  mapped?: readonly Name[],
): Observed {
  const writer = new ListingWriter(new ByteWriter(LISTED_BYTES * names.length));
  const children: Observed["children"] = [];
  let doubtful = false;
  for (let i = 0; i < names.length; i++) {
    const name = names[i] as Name;
    const stat = isDirectory[i] ? undefined : directory.statOf(name);
    if (isDirectory[i] || stat?.type === "directory") {
      children.push([name, undefined]);
      writer.add(name, TYPE_CODES.directory);
    } else if (stat) {
      children.push([name, stat]);
      const settled = fits(stat) && isBefore(stat, stamp) && !mapped?.includes(name);
      if (settled) writer.add(name, TYPE_CODES[stat.type], stat);
      else writer.add(name, IN_DOUBT);
      doubtful ||= !settled;
    }
  }
  return { children, listing: writer.bytes.peek(), doubtful };
}

/** Whether nothing in the directory has changed since the record was made. */
export function matches(record: CacheRecord, observed: Observed): boolean {
  return !observed.doubtful && Buffer.compare(record.listing, observed.listing) === 0;
}

/** Tells which single files have not changed since the record was made. */
export function trustIn(record: CacheRecord): (name: Name, stat: Stat) => boolean {
  const known = new Map<Name, [number, Seen | undefined]>();
  for (const [name, code, seen] of readListing(record.listing)) known.set(name, [code, seen]);
  return (name, stat) => {
    const [code, seen] = known.get(name) ?? [];
    return (
      seen !== undefined &&
      code === TYPE_CODES[stat.type] &&
      seen.mode === stat.mode &&
      seen.size === stat.size &&
      seen.inodeHigh === stat.inodeHigh &&
      seen.inodeLow === stat.inodeLow &&
      seen.mtime === stat.mtime &&
      seen.mtimeNs === stat.mtimeNs &&
      seen.ctime === stat.ctime &&
      seen.ctimeNs === stat.ctimeNs
    );
  };
}

/** The listing with some names in doubt: those that turned out otherwise when they were read, or came later. */
export function withDoubt(listing: Uint8Array, names: ReadonlySet<Name>): Uint8Array {
  const writer = new ListingWriter();
  for (const [name, code, seen] of readListing(listing)) if (!names.has(name)) writer.add(name, code, seen);
  for (const name of names) writer.add(name, IN_DOUBT);
  return writer.bytes.take();
}
