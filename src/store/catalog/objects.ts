import { copyByteString, toByteString } from "../../layers/encoding/bytes.js";
import { HASH_BYTES, type Hash } from "../../layers/packs/object.js";
import { INDEX_HEADER_BYTES, PACK_HEADER_BYTES, type PlacedFrame, TRAILER_BYTES } from "../../layers/packs/pack.js";
import type { Connection } from "./connection.js";

/** A pack that is durable, and ready to be registered in the catalog. */
export interface NewPack {
  name: string;
  size: number;
  frames: PlacedFrame[];
}

export interface PackRow {
  id: number;
  name: string;
  size: number;
}

export interface FrameRow {
  id: number;
  pack: number;
  packName: string;
  offset: number;
  length: number;
  rawLength: number;
  objects: number;
  /** In hex. */
  checksum: string;
}

export type ObjectRow = [hash: Hash, frame: number, slot: number, size: number];

/** The batch size for inserts. With more than twice as many rows, SQLite sorts in a temporary file. */
const MAX_SORTED_OBJECTS = 48 * 1024;
const FEW_OBJECTS = 1000;

const UNLESS_STORED = `
  ON CONFLICT DO UPDATE SET frame = excluded.frame, slot = excluded.slot
  WHERE (SELECT condemned FROM frames JOIN packs ON packs.id = pack WHERE frames.id = objects.frame) IS NOT 0`;

const SELECT_FRAMES = `
  SELECT frames.id, pack, name AS packName, offset, length, raw_length AS rawLength, objects, lower(hex(seal)) AS checksum
  FROM frames JOIN packs ON packs.id = pack`;

/**
 * The location of each object. A frame's id is never reused, and its row never changes.
 *
 * In SQL, `frames.seal` is a frame's checksum, and `packs.condemned` marks a pack that gc has made obsolete.
 */
export class ObjectTable {
  readonly #sql: Connection;
  readonly #key = Buffer.alloc(HASH_BYTES);

  constructor(sql: Connection) {
    this.#sql = sql;
  }

  #blob(hash: Hash): Buffer {
    copyByteString(hash, this.#key, 0);
    return this.#key;
  }

  locate(hash: Hash): [frame: number, slot: number, size: number] | undefined {
    return this.#sql.tuple("SELECT frame, slot, size FROM objects WHERE hash = ?", this.#blob(hash));
  }

  /**
   * Returns a flat array of (frame, slot) pairs, with frame -1 for a missing object. The single query costs a third
   * as much as one for each hash.
   */
  locateAll(hashes: readonly Hash[]): Float64Array {
    const sql = `
      SELECT group_concat(key || ',' || frame || ',' || slot)
      FROM json_each(?) CROSS JOIN objects ON hash = substr(?, ${HASH_BYTES} * key + 1, ${HASH_BYTES})`;
    const locations = new Float64Array(2 * hashes.length).fill(-1);
    if (hashes.length === 0) return locations;
    const counted = `[${"0,".repeat(hashes.length - 1)}0]`;
    const rows: number[] = JSON.parse(
      `[${this.#sql.value(sql, counted, Buffer.from(hashes.join(""), "latin1")) ?? ""}]`,
    );
    for (let at = 0; at < rows.length; at += 3) locations.set(rows.slice(at + 1, at + 3), 2 * (rows[at] as number));
    return locations;
  }

  /** The id of the object's pack, unless that pack is obsolete. */
  reusablePack(hash: Hash): number | undefined {
    const sql = `
      SELECT pack FROM objects JOIN frames ON frames.id = frame JOIN packs ON packs.id = pack
      WHERE hash = ? AND NOT condemned`;
    return this.#sql.value(sql, this.#blob(hash));
  }

  pack(id: number): PackRow | undefined {
    return this.#sql.row("SELECT id, name, size FROM packs WHERE id = ?", id);
  }

  frame(id: number): FrameRow | undefined {
    return this.#sql.row(`${SELECT_FRAMES} WHERE frames.id = ?`, id);
  }

  framesAfter(id: number, limit: number): FrameRow[] {
    return this.#sql.rows(`${SELECT_FRAMES} WHERE frames.id > ? ORDER BY frames.id LIMIT ?`, id, limit);
  }

  objectsAfter(hash: Hash | undefined, limit: number): ObjectRow[] {
    const sql = "SELECT hash, frame, slot, size FROM objects WHERE hash > ? ORDER BY hash LIMIT ?";
    const rows = this.#sql.tuples<[Buffer, number, number, number]>(
      sql,
      hash ? this.#blob(hash) : Buffer.alloc(0),
      limit,
    );
    return rows.map(([blob, frame, slot, size]) => [toByteString(blob) as Hash, frame, slot, size]);
  }

  packsAfter(id: number, limit: number): PackRow[] {
    return this.#sql.rows("SELECT id, name, size FROM packs WHERE id > ? ORDER BY id LIMIT ?", id, limit);
  }

  hasPack(name: string): boolean {
    return this.#sql.value("SELECT 1 FROM packs WHERE name = ?", name) !== undefined;
  }

  hasObsolete(): boolean {
    return this.#sql.value("SELECT 1 FROM packs WHERE condemned LIMIT 1") !== undefined;
  }

  /** The total overhead of all packs: the bytes that belong to no object. */
  framingBytes(): number {
    const [packs, frames] = this.#sql.tuple<[number, number]>(
      "SELECT (SELECT count(*) FROM packs), count(*) FROM frames",
    ) ?? [0, 0];
    return packs * (PACK_HEADER_BYTES + INDEX_HEADER_BYTES + TRAILER_BYTES) + 8 * frames;
  }

  /** The id of the newest pack that was ever registered. */
  lastPack(): number {
    return this.#sql.value<number>("SELECT seq FROM sqlite_sequence WHERE name = 'packs'") ?? 0;
  }

  /** Makes new pack ids start after `id`. Only for a catalog that has never had a pack. */
  continueAfter(id: number): void {
    this.#sql.run("INSERT INTO sqlite_sequence VALUES ('packs', ?)", id);
  }

  packBytes(): number {
    return this.#sql.value<number>("SELECT pack_bytes FROM totals") as number;
  }

  /** Whether objects that something needs were missing when repair last looked. */
  hasLosses(): boolean {
    return this.#sql.value("SELECT has_losses FROM totals") === 1;
  }

  /**
   * A loss also invalidates the workspace indexes, so that scans reread the files that could replace lost objects.
   */
  setLosses(hasLosses: boolean): void {
    this.#sql.run("UPDATE totals SET has_losses = ?", Number(hasLosses));
    if (hasLosses) this.#sql.run("UPDATE totals SET index_epoch = hex(randomblob(8))");
  }

  indexEpoch(): string {
    return this.#sql.value("SELECT index_epoch FROM totals") as string;
  }

  /** Registers packs. An object that is already known keeps its location, unless that is in an obsolete pack. */
  addPacks(packs: readonly NewPack[]): void {
    let [frames, count] = [new Map<number, PlacedFrame>(), 0];
    for (const { name, size, frames: own } of packs) {
      const pack = Number(
        this.#sql.run("INSERT INTO packs (name, size) VALUES (?, ?)", name, size).lastInsertRowid,
      );
      for (const frame of own) {
        const { offset, length, rawLength, sizes, checksum } = frame;
        const sql =
          "INSERT INTO frames (pack, offset, length, raw_length, objects, seal) VALUES (?, ?, ?, ?, ?, ?)";
        const row = this.#sql.run(sql, pack, offset, length, rawLength, sizes.length, this.#blob(checksum));
        frames.set(Number(row.lastInsertRowid), frame);
        count += sizes.length;
        if (count < MAX_SORTED_OBJECTS) continue;
        this.#addObjects(frames);
        [frames, count] = [new Map(), 0];
      }
    }
    if (count > FEW_OBJECTS) this.#addObjects(frames);
    else for (const [id, frame] of frames) this.#addFewObjects(id, frame);
  }

  /** For a statement that inserts several rows, SQLite first copies each page that changes to a temporary file. */
  #addFewObjects(id: number, frame: PlacedFrame): void {
    const insert = `INSERT INTO objects VALUES (?, ?, ?, ?) ${UNLESS_STORED}`;
    for (const [slot, size] of frame.sizes.entries())
      this.#sql.run(insert, frame.hashes.subarray(HASH_BYTES * slot, HASH_BYTES * (slot + 1)), id, slot, size);
  }

  /**
   * Uses one statement, since a call costs more than a row. Inserting in hash order touches each SQLite page once.
   */
  #addObjects(frames: ReadonlyMap<number, PlacedFrame>): void {
    const insert = `
      WITH placed AS MATERIALIZED (SELECT value ->> 0 AS id, value ->> 1 AS first, value -> 2 AS sizes FROM json_each(?))
      INSERT INTO objects
      SELECT substr(?, ${HASH_BYTES} * (first + key) + 1, ${HASH_BYTES}), placed.id, key, value
      FROM placed, json_each(sizes) WHERE true ORDER BY 1, 2, 3 ${UNLESS_STORED}`;
    let count = 0;
    const placed = [...frames].map(([id, { sizes }]) => {
      count += sizes.length;
      return `[${id},${count - sizes.length},[${sizes.join()}]]`;
    });
    this.#sql.run(insert, `[${placed.join()}]`, Buffer.concat([...frames.values()].map(({ hashes }) => hashes)));
  }

  /** Marks exactly these packs obsolete, and clears the mark on all others. */
  markObsolete(ids: readonly number[]): void {
    this.#sql.run("UPDATE packs SET condemned = 0 WHERE condemned");
    this.#sql.run(
      "UPDATE packs SET condemned = 1 WHERE id IN (SELECT value FROM json_each(?))",
      JSON.stringify(ids),
    );
  }

  /** Unregisters packs, with the objects that are still located in them. Returns the number of those objects. */
  deletePacks(ids: readonly number[]): number {
    const list = JSON.stringify(ids);
    const sql =
      "DELETE FROM objects WHERE frame IN (SELECT id FROM frames WHERE pack IN (SELECT value FROM json_each(?)))";
    const { changes } = this.#sql.run(sql, list);
    this.#sql.run("DELETE FROM packs WHERE id IN (SELECT value FROM json_each(?))", list);
    return changes;
  }
}
