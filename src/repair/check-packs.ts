/** Compares the catalog's rows for packs, frames and objects with the pack files. */

import type { VerifyOptions } from "../api/repair.js";
import { damageIn } from "../errors.js";
import { eachObject, Inventory } from "../gc/inventory.js";
import { toHex } from "../layers/encoding/bytes.js";
import { hashAt } from "../layers/packs/frame.js";
import { HashMap } from "../layers/packs/object.js";
import type { PlacedFrame } from "../layers/packs/pack.js";
import type { IndexedFrame } from "../layers/packs/pack-index.js";
import type { FrameRow, ObjectRow, PackRow } from "../store/catalog/objects.js";
import { lostPack, packPath } from "../store/layout.js";
import type { FrameSelection } from "../store/packs/reframe.js";
import type { Storage } from "../store/storage.js";
import type { PackReports } from "./pack-reports.js";
import type { PackReport } from "./read-pack.js";

export interface DamagedPack extends PackRow {
  /** Whether there is a file to set aside. */
  exists: boolean;
  message: string;
  /**
   * The objects that the catalog locates in this pack, by frame. `intact` has those that passed the check, and
   * `undecodable` all objects of the frames that cannot be decompressed.
   */
  intact: Map<number, FrameSelection>;
  undecodable: Map<number, FrameSelection>;
  /** The number of objects that are not intact. */
  lost: number;
}

type FoundFrame = IndexedFrame & Partial<PlacedFrame>;

export class PackCheck {
  /** By id. */
  readonly damagedPacks = new Map<number, DamagedPack>();
  /** The reason for each object that cannot be read from the location that the catalog gives. */
  readonly lost = new HashMap<string>();
  /** The number of rows that disagree with an intact pack, or that refer to no pack. */
  wrongRows = 0;
  /** The frame that was found at each row's offset, by frame id. */
  readonly #found = new Map<number, FoundFrame>();

  /** The caller must keep gc from running. Packs that are registered meanwhile are not checked. */
  static async take(storage: Storage, reports: PackReports, options: VerifyOptions): Promise<PackCheck> {
    const { layout, catalog, context } = storage;
    const check = new PackCheck();
    const { packs, frames } = await Inventory.take(storage, options);
    const framesByPack = new Map([...packs.keys()].map((id) => [id, [] as FrameRow[]]));
    await context.timeSlice.each(frames.values(), (frame) => framesByPack.get(frame.pack)?.push(frame));
    const files = [...packs.values()].map((pack) => ({ ...pack, path: packPath(layout, pack.name) }));
    await context.timeSlice.each(await reports.of(files), ([pack, report]) => {
      const loss = report.size === null ? lostPack(layout, pack.name, "missing") : undefined;
      if (loss && damageIn(loss) === undefined) throw loss;
      check.#comparePack(pack, framesByPack.get(pack.id) ?? [], report, options.full ?? false);
    });
    await eachObject(storage, options, (object) => {
      const frame = frames.get(object[1]);
      if (frame && packs.has(frame.pack)) check.#compareObject(object, frame);
      else if (!frame && !catalog.objects.frame(object[1])) check.wrongRows++;
    });
    return check;
  }

  #comparePack(pack: PackRow, rows: readonly FrameRow[], report: PackReport, full: boolean): void {
    const present: FoundFrame[] = full || !report.index ? report.frames : report.index;
    const byOffset = new Map(present.map((frame) => [frame.offset, frame]));
    let wrongRows = Number(report.size !== pack.size || rows.length !== present.length);
    let hasWrongChecksum = false;
    for (const row of rows) {
      const frame = byOffset.get(row.offset);
      if (frame?.length !== row.length) {
        wrongRows++;
        continue;
      }
      this.#found.set(row.id, frame);
      if (!frame.checksum) continue;
      if (frame.rawLength !== row.rawLength || frame.sizes?.length !== row.objects) wrongRows++;
      hasWrongChecksum ||= toHex(frame.checksum) !== row.checksum;
    }
    const isCutShort = report.size !== null && report.size < pack.size && !report.index;
    const faults = isCutShort ? ["is cut short"] : report.faults;
    if (faults.length === 0) this.wrongRows += wrongRows;
    if (faults.length === 0 && !hasWrongChecksum) return;
    const message = `the pack ${pack.name} ${faults.join(" and ") || "has a frame that does not match its checksum"}`;
    this.damagedPacks.set(pack.id, {
      ...pack,
      exists: report.size !== null,
      message,
      intact: new Map(),
      undecodable: new Map(),
      lost: 0,
    });
  }

  #compareObject([hash, id, slot, size]: ObjectRow, row: FrameRow): void {
    const frame = this.#found.get(id);
    const pack = this.damagedPacks.get(row.pack);
    const isIntact = frame && hashAt(frame, slot) === hash && (frame.sizes?.[slot] ?? size) === size;
    if (!isIntact) {
      if (pack) pack.lost++;
      else this.wrongRows++;
      this.lost.set(hash, pack?.message ?? "the catalog has the wrong location for an object");
    }
    const selections = isIntact ? pack?.intact : !frame && pack?.exists ? pack.undecodable : undefined;
    if (!selections) return;
    const selection = selections.get(id) ?? { frame: row, objects: [] };
    selection.objects.push([slot, hash, size]);
    selections.set(id, selection);
  }
}
