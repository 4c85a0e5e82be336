import type { ImportResult } from "../api/images.js";
import { corrupt, throwIfAborted } from "../errors.js";
import { Audit } from "../layers/audit.js";
import { type Extent, wrongLength } from "../layers/content.js";
import { toText } from "../layers/encoding/paths.js";
import { AREAS } from "../layers/entry.js";
import { rootsOf } from "../layers/entry-codec.js";
import { type FrameContents, hashAt } from "../layers/packs/frame.js";
import { FramedSource, missingObject } from "../layers/packs/frame-reader.js";
import { type Hash, HashMap, type ObjectSource } from "../layers/packs/object.js";
import type { ObjectSet } from "../layers/walk.js";
import { readRange } from "../platform/disk.js";
import type { WrittenFrame } from "../store/packs/write-session.js";
import type { Storage } from "../store/storage.js";
import type { SnapshotManifest } from "./manifest.js";

const SLOTS = 0x10000;

/** The part of an import's result that comes from the audit. */
export type AuditResult = Pick<ImportResult, "privileged">;

/** The objects of an import that is not committed yet. Reads fall back to the store. */
export class StagedObjects implements ObjectSource {
  readonly #storage: Storage;
  /** The objects that the input may leave out: those of a thin image's base, or any that the store has. */
  readonly #base: ObjectSet | "store" | undefined;
  readonly #signal: AbortSignal | undefined;
  readonly #sizes = new HashMap<number>();
  /** The sizes that objects must have which are still to be received. */
  readonly #expected = new HashMap<number>();
  readonly #locations = new HashMap<number>();
  readonly #frames: WrittenFrame[] = [];
  readonly #written: FramedSource;

  constructor(storage: Storage, signal: AbortSignal | undefined, base?: ObjectSet | "store") {
    this.#storage = storage;
    this.#base = base;
    this.#signal = signal;
    const locate = async (hash: Hash): Promise<[number, number] | undefined> => {
      const location = this.#locations.get(hash);
      return location === undefined ? undefined : [Math.floor(location / SLOTS), location % SLOTS];
    };
    const load = async (number: number): Promise<Uint8Array> => {
      const { path, offset, length } = this.#frames[number] as WrittenFrame;
      return readRange(path, offset, length);
    };
    this.#written = new FramedSource({ locate, load }, storage.context.codec);
  }

  /** Records the objects that were received, and the locations of those that had to be written. */
  add(received: readonly FrameContents[], written: readonly WrittenFrame[]): void {
    for (const frame of received) {
      for (const [slot, size] of frame.sizes.entries()) {
        const hash = hashAt(frame, slot);
        // Repeats compress to nothing and count against no quota, yet each would take memory.
        if (this.#sizes.get(hash) !== undefined) throw corrupt("it holds an object twice");
        if (size !== (this.#expected.get(hash) ?? size)) throw wrongLength();
        this.#sizes.set(hash, size);
      }
    }
    for (const frame of written) {
      const first = SLOTS * (this.#frames.push(frame) - 1);
      for (const slot of frame.sizes.keys()) this.#locations.set(hashAt(frame, slot), first + slot);
    }
  }

  /** Lets an audit count on these objects before they arrive. The caller must then receive them all. */
  expect(objects: readonly Extent[]): Promise<void> {
    return this.#storage.context.timeSlice.each(objects, ({ hash, length }) => this.#expected.set(hash, length));
  }

  #sizeOf(hash: Hash): number {
    const isInBase = this.#base === "store" || this.#base?.has(hash);
    const size =
      this.#sizes.get(hash) ??
      this.#expected.get(hash) ??
      (isInBase ? this.#storage.catalog.objects.locate(hash)?.[2] : undefined);
    if (size === undefined) throw missingObject(hash);
    return size;
  }

  #checkChunk({ hash, length }: Extent): undefined {
    if (this.#sizeOf(hash) !== length) throw wrongLength();
  }

  async get(hash: Hash): Promise<Uint8Array> {
    await this.#storage.context.timeSlice.yieldIfOver();
    throwIfAborted(this.#signal);
    return (await this.#written.find(hash)) ?? this.#storage.objects.read(hash);
  }

  /** Throws unless the snapshots are well formed, and need only objects that were received or are in the base. */
  async audit(snapshots: readonly SnapshotManifest[]): Promise<AuditResult> {
    const get = (hash: Hash): Promise<Uint8Array> => {
      this.#sizeOf(hash);
      return this.get(hash);
    };
    const audit = new Audit({ objects: { get }, checkChunk: (chunk) => this.#checkChunk(chunk), strict: true });
    const findings: AuditResult = {};
    for (const snapshot of snapshots) {
      const roots = rootsOf(snapshot);
      await audit.problemsOf(snapshot.id, roots);
      for (const area of AREAS) {
        const path = audit.privilegedIn(roots[area]);
        if (path) findings.privileged ??= { path: toText(path), area };
      }
      await this.#storage.context.timeSlice.yieldIfOver();
    }
    return findings;
  }
}
