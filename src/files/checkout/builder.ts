/** Does the work that the addon leaves to TypeScript: rare entry types, and metadata that depends on a policy. */

import { piecesOf, readChunk } from "../../layers/content.js";
import type { Name } from "../../layers/encoding/paths.js";
import { nameOf, parentOf } from "../../layers/encoding/paths.js";
import type { FileEntry } from "../../layers/entry.js";
import { NO_HASH } from "../../layers/packs/object.js";
import { isDevice } from "../../layers/privileges.js";
import { writeFully } from "../../platform/disk.js";
import type { Directory, Inode } from "../../platform/files.js";
import { using, usingAsync } from "../../platform/files.js";
import type { UnappliedRow } from "../../store/catalog/directories.js";
import type { Context } from "../../store/context.js";
import { Cursor, isGone } from "../directory.js";
import { applyEntry, attempt } from "../set-metadata.js";
import { unappliedRow } from "../unapplied.js";
import { creationFailure } from "./collisions.js";
import type { LinkItem, StageItem, StageTarget } from "./items.js";

export class EntryBuilder {
  unapplied: UnappliedRow[] = [];
  readonly #context: Context;
  readonly #target: StageTarget;

  constructor(context: Context, target: StageTarget) {
    this.#context = context;
    this.#target = target;
  }

  applyMetadata(items: readonly StageItem[]): Promise<void> {
    return this.#each(items, (item, parent) => this.#applyMetadata(item, parent));
  }

  /** Creates whiteouts, FIFOs and devices, and moves already copied files into place. */
  writeSpecial(items: readonly StageItem[]): Promise<void> {
    return this.#each(items, (item, parent, staging) => {
      const { ready } = item;
      if (item.isWhiteout) return parent.createNode(nameOf(item.at), "char-device", 0, 0);
      if (!ready) return this.#createNode(item, parent);
      using(staging.openDirectory(parentOf(ready.at)), (copies) =>
        copies.move(nameOf(ready.at), parent, nameOf(item.at)),
      );
      this.#applyMetadata({ ...item, entry: ready.entry }, parent);
    });
  }

  /** Writes content into files that already have their final size. Zeros are left as holes. */
  writeContent(items: readonly StageItem[], range?: { start: number; end: number }): Promise<void> {
    const { objects } = this.#context;
    return this.#each(items, ({ at, entry }, parent) =>
      usingAsync(parent.openFile(nameOf(at), "write"), async ({ descriptor }) => {
        for await (const piece of piecesOf(objects, entry as FileEntry, range?.start, range?.end)) {
          const { offset, length, extent, skip } = piece;
          if (extent.hash === NO_HASH) continue;
          writeFully(descriptor, (await readChunk(objects, extent)).subarray(skip, skip + length), offset);
        }
      }),
    );
  }

  /** Creates hard links, and returns the items whose original no longer exists. */
  async writeLinks(items: readonly LinkItem[]): Promise<StageItem[]> {
    const orphans: StageItem[] = [];
    await this.#each(items, (item, parent) => {
      const { handle = this.#target.staging, at } = item.original;
      try {
        using(new Cursor(handle), (from) => parent.createLink(nameOf(item.at), from.at(parentOf(at)), nameOf(at)));
      } catch (error) {
        if (!isGone(error)) throw error;
        orphans.push(item);
      }
    });
    return orphans;
  }

  /** Runs `build` on each item, and adds the item's path to any error. */
  async #each<Each extends StageItem>(
    items: readonly Each[],
    build: (item: Each, parent: Directory, staging: Directory) => Promise<void> | void,
  ): Promise<void> {
    if (items.length === 0) return;
    await usingAsync(new Cursor(this.#target.staging), async (staging) => {
      for (const item of items) {
        const parent = (): Directory => staging.at(parentOf(item.at));
        try {
          await build(item, parent(), staging.root);
        } catch (error) {
          throw creationFailure(error, parent, item.path);
        }
        await this.#context.timeSlice.yieldIfOver();
      }
    });
  }

  #createNode(item: StageItem, parent: Directory): void {
    const [{ entry, path, at }, { policy }] = [item, this.#target];
    const type = entry.type as "fifo" | "char-device" | "block-device";
    const { major, minor } = "major" in entry ? entry : { major: 0, minor: 0 };
    const withheld = isDevice(entry) && !policy.trusted;
    const wouldHide = policy.xattrNamespace && type === "char-device" && major + minor === 0;
    if (withheld || wouldHide || !attempt(() => parent.createNode(nameOf(at), type, major, minor)))
      this.unapplied.push(unappliedRow(path, entry, undefined, withheld));
    else this.#applyMetadata(item, parent);
  }

  #applyMetadata({ path, at, entry, touchedAt }: StageItem, parent: Directory): void {
    const open = (name: Name): Inode => {
      if (entry.type === "file") return parent.openFile(name, "write");
      return entry.type === "directory" ? parent.openDirectory(name) : parent.openInode(name);
    };
    const row = using(open(nameOf(at)), (inode) =>
      applyEntry(inode, path, entry, this.#target.policy, { touchedAt }),
    );
    if (row) this.unapplied.push(row);
  }
}
