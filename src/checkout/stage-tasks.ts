/** What the addon leaves to single calls when entries are built in a staging directory, which nobody else can reach. */
import type { Origin } from "../capture/opener.js";
import { Cursor, isGone, type Place } from "../capture/place.js";
import { shortfall } from "../capture/shortfalls.js";
import type { Stamp } from "../capture/stamp.js";
import type { IndexFile } from "../capture/stat-index.js";
import type { ShortfallRow } from "../catalog/directories.js";
import { nameOf, type Path, parentOf, ROOT } from "../encoding/paths.js";
import { piecesOf, wrongLength } from "../layers/content.js";
import { type Entry, type FileEntry, PLAIN_DIRECTORY, type Time } from "../layers/entry.js";
import { NO_HASH } from "../objects/object.js";
import { writeFully } from "../platform/disk.js";
import { type Directory, type Inode, using } from "../platform/files.js";
import { type Context, type StoreTask, task } from "../storage/context.js";
import { creationFailure } from "./collisions.js";
import { applyEntry, attempt, type Policy } from "./metadata.js";

export interface Site {
  staging: Place;
  policy: Policy;
  /** A directory whose files are copied, in place of stored content. The stamp is from before any was. */
  source?: { origin: Origin; index?: IndexFile; stamp: Stamp };
}

export interface Item {
  /** Where it will be in the workspace, and where it is built. */
  path: Path;
  at: Path;
  entry: Entry;
  isWhiteout?: true;
  /** In place of its own mtime. */
  touchedAt?: Time;
  /** A file in the staging directory that has its bytes already, and the metadata to give it. */
  ready?: { at: Path; entry: Entry };
}

/** What overlayfs takes to mean that a path is gone. */
export function whiteoutAt(path: Path): Item {
  const entry = {
    type: "char-device",
    name: nameOf(path),
    link: ROOT,
    ...PLAIN_DIRECTORY,
    major: 0,
    minor: 0,
  } as const;
  return { path, at: path, entry, isWhiteout: true };
}

export interface StageOutput {
  shortfalls: ShortfallRow[];
  records: [Path, Uint8Array][];
  /** Set if nothing in it has a name that a git repository or worktree must have. */
  lacksGit?: boolean;
}

export interface JobOutput {
  shortfalls: ShortfallRow[];
  left: Item[];
}

class Builder {
  readonly output: JobOutput = { shortfalls: [], left: [] };
  readonly context: Context;
  readonly site: Site;
  readonly staging: Cursor;

  constructor(context: Context, site: Site) {
    this.context = context;
    this.site = site;
    this.staging = new Cursor(site.staging);
  }

  parentOf({ at }: Item): Directory {
    return this.staging.at(parentOf(at));
  }

  #open(item: Item): Inode {
    const [parent, name, { type }] = [this.parentOf(item), nameOf(item.at), item.entry];
    if (type === "file") return parent.openFile(name, "write");
    return type === "directory" ? parent.openDirectory(name) : parent.openInode(name);
  }

  apply(item: Item): void {
    const { path, entry, touchedAt } = item;
    const row = using(this.#open(item), (inode) => applyEntry(inode, path, entry, this.site.policy, { touchedAt }));
    if (row) this.output.shortfalls.push(row);
  }
}

/** A task that does one thing to each of its items, and names the item in any error. */
function stageTask<Each extends Item>(
  name: string,
  build: (builder: Builder, item: Each) => Promise<void> | void,
): StoreTask<{ site: Site; items: Each[] }, JobOutput> {
  return task(name, async (context, { site, items }) => {
    const builder = new Builder(context, site);
    try {
      for (const item of items) {
        try {
          await build(builder, item);
        } catch (error) {
          throw creationFailure(error, () => builder.parentOf(item), item.path);
        }
      }
      return builder.output;
    } finally {
      builder.staging.close();
    }
  });
}

export const applyMetadata = stageTask("applyMetadata", (builder, item) => builder.apply(item));

/** Makes whiteouts, FIFOs and devices, and moves in the files that are ready. */
export const writeEntries = stageTask("writeEntries", (builder, item) => {
  const { entry, path, ready } = item;
  const [parent, name, { policy }] = [builder.parentOf(item), nameOf(item.at), builder.site];
  if (item.isWhiteout) return parent.createNode(name, "char-device", 0, 0);
  if (ready) {
    using(builder.staging.root.openDirectory(parentOf(ready.at)), (copies) =>
      copies.move(nameOf(ready.at), parent, name),
    );
    return builder.apply({ ...item, entry: ready.entry });
  }
  const type = entry.type as "fifo" | "char-device" | "block-device";
  const { major, minor } = "major" in entry ? entry : { major: 0, minor: 0 };
  const withheld = type !== "fifo" && !policy.trusted;
  const wouldHide = policy.marks && type === "char-device" && major + minor === 0;
  if (withheld || wouldHide || !attempt(() => parent.createNode(name, type, major, minor)))
    builder.output.shortfalls.push(shortfall(path, entry, undefined, withheld));
  else builder.apply(item);
});

/** Into a file that has its size already. Zeros are left as holes. */
export const writeContent = stageTask<Item & { start?: number; end?: number }>(
  "writeContent",
  async (builder, item) => {
    const { objects, pace } = builder.context;
    const file = builder.parentOf(item).openFile(nameOf(item.at), "write");
    try {
      for await (const { offset, length, extent, skip } of piecesOf(
        objects,
        item.entry as FileEntry,
        item.start,
        item.end,
      )) {
        if (extent.hash === NO_HASH) continue;
        if (pace.due) await pace.breathe();
        const bytes = objects.read(extent.hash, extent.length);
        if (bytes.length !== extent.length) throw wrongLength();
        writeFully(file.descriptor, bytes.subarray(skip, skip + length), offset);
      }
    } finally {
      file.close();
    }
  },
);

/** Another name for something in the staging directory or, if `place` says so, in the workspace. */
export interface LinkItem extends Item {
  original: { place?: Place; at: Path };
}

/** Leaves the names whose original is gone. */
export const writeLinks = stageTask<LinkItem>("writeLinks", (builder, item) => {
  const { place, at } = item.original;
  try {
    using(new Cursor(place ?? builder.site.staging), (from) =>
      builder.parentOf(item).createLink(nameOf(item.at), from.at(parentOf(at)), nameOf(at)),
    );
  } catch (error) {
    if (!isGone(error)) throw error;
    builder.output.left.push(item);
  }
});
