/** Random access to a varve image. It uses no Node built-in: the caller provides the bytes, hash and codec. */

import type { Problem, VerifyResult } from "../../api/repair.js";
import { corrupt, damageIn, throwIfAborted, unlessDamage, VarveError } from "../../errors.js";
import { Audit, readingChunks } from "../../layers/audit.js";
import { toByteString } from "../../layers/encoding/bytes.js";
import { parseRoots } from "../../layers/entry-codec.js";
import type { FrameStore } from "../../layers/packs/frame-reader.js";
import { FramedSource, missingObject } from "../../layers/packs/frame-reader.js";
import { type Codec, cancellable, type Hash, type ObjectSource } from "../../layers/packs/object.js";
import { PackReader, type RangeSource, readExactly, slice } from "../../layers/packs/pack-reader.js";
import { asImageError, asInputError, notAnImage } from "../errors.js";
import { ManifestGraph } from "../manifest-graph.js";
import { CHECKSUM_BYTES, IMAGE_MAGIC, isImage, readHead } from "./container.js";
import type { ImageManifest } from "./manifest.js";
import { salvagePack } from "./salvage-pack.js";

const BLOCK_BYTES = 1024 * 1024;

/** An incremental SHA-256. */
interface RunningHash {
  update(bytes: Uint8Array): unknown;
  digest(): Uint8Array;
}

export class ImageReader extends ManifestGraph {
  readonly base: ImageManifest["base"];
  /** If the image was salvaged, the reason why its index could not be used. */
  readonly damage: string | undefined;
  readonly objects: ObjectSource = { get: (hash) => this.#get(hash) };
  readonly #source: RangeSource;
  readonly #frames: FrameStore;
  readonly #pack: FramedSource;

  private constructor(
    source: RangeSource,
    { base, snapshots }: ImageManifest,
    frames: FrameStore,
    codec: Codec,
    damage?: string,
  ) {
    super(snapshots);
    this.base = base;
    this.damage = damage;
    this.#source = source;
    this.#frames = frames;
    this.#pack = new FramedSource(frames, codec);
  }

  /**
   * With `salvage`, an image whose index is lost is scanned for the objects that remain, instead of being refused.
   */
  static async open(source: RangeSource, codec: Codec, { salvage = false } = {}): Promise<ImageReader> {
    if (!isImage(await source.read(0, IMAGE_MAGIC.length).catch(asInputError))) {
      throw notAnImage("it does not start as a varve image does. A tar or an OCI layout has to be imported");
    }
    let offset = 0;
    const next = (length: number): Promise<Uint8Array> => {
      offset += length;
      return readExactly(source, offset - length, length);
    };
    try {
      const manifest = await readHead(next, codec);
      let damage: string | undefined;
      const pack = await PackReader.open(slice(source, offset, source.size - CHECKSUM_BYTES)).catch((error) => {
        damage = damageIn(error);
        if (!salvage || damage === undefined) throw error;
        return salvagePack(slice(source, offset, source.size), codec);
      });
      return new ImageReader(source, manifest, pack, codec, damage);
    } catch (error) {
      throw asImageError(error);
    }
  }

  async #get(hash: Hash): Promise<Uint8Array> {
    const bytes = await this.#pack.find(hash);
    if (bytes) return bytes;
    if (this.damage) throw corrupt(this.damage);
    if (!this.base) throw missingObject(hash);
    const message = `This is a thin image, and that part is in its base ${this.base.id}. Import it into a store that has the base.`;
    throw new VarveError("UNSUPPORTED", message, { reason: "thin-image", base: this.base });
  }

  /** Whether the index lists an object. A thin image's index lists only the objects that its base lacks. */
  async hasObject(hash: Hash): Promise<boolean> {
    return (await this.#frames.locate(hash)) !== undefined;
  }

  /** Reads every object that the snapshots need, and reports what is missing or damaged. */
  async audit(onRead: (bytes: number) => void, signal?: AbortSignal): Promise<Problem[]> {
    const objects = cancellable(this.objects, signal);
    const isElsewhere = (error: unknown): boolean =>
      error instanceof VarveError && error.details.reason === "thin-image";
    const audit = new Audit({ objects, checkChunk: readingChunks(objects, onRead), isElsewhere });
    const problems: Problem[] = [];
    for (const { id, roots } of this.records.values())
      problems.push(...(await audit.problemsOf(id, parseRoots(roots))));
    return problems;
  }

  /**
   * Runs the audit, then checks the file's checksum. Call it on a new reader, since cached data is not read again.
   */
  async verify(hash: RunningHash, onRead: (bytes: number) => void, signal?: AbortSignal): Promise<VerifyResult> {
    const problems = await this.audit(onRead, signal);
    if (!(await this.#matchesChecksum(hash, signal).catch(unlessDamage)))
      problems.push({ snapshot: null, area: null, path: null, message: "the file does not match its checksum" });
    return { ok: problems.length === 0, problems };
  }

  async #matchesChecksum(hash: RunningHash, signal: AbortSignal | undefined): Promise<boolean> {
    const end = this.#source.size - CHECKSUM_BYTES;
    for (let offset = 0; offset < end; offset += BLOCK_BYTES) {
      throwIfAborted(signal);
      hash.update(await readExactly(this.#source, offset, Math.min(BLOCK_BYTES, end - offset)));
    }
    return toByteString(hash.digest()) === toByteString(await readExactly(this.#source, end, CHECKSUM_BYTES));
  }
}
