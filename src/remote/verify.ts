import * as check from "../api/check.js";
import type { RemoteVerifyOptions } from "../api/remote.js";
import type { Problem, VerifyResult } from "../api/repair.js";
import { corrupt, damageIn, quote } from "../errors.js";
import { Audit, type AuditOptions } from "../layers/audit.js";
import { wrongLength } from "../layers/content.js";
import { missingObject } from "../objects/framed-source.js";
import type { Hash } from "../objects/object.js";
import { meter } from "../platform/progress.js";
import { rootsOf } from "../tree/holds.js";
import { damageOrThrow } from "./damage.js";
import type { Epoch } from "./epoch.js";
import { Frames, frameKey } from "./frames.js";
import { PACKS } from "./keys.js";
import type { Link } from "./link.js";
import { listPacks } from "./packs.js";
import { findRecord, notOnRemote, readRecord, recordIds } from "./records.js";
import type { Place } from "./run-format.js";
import type { Index } from "./runs.js";
import { AGAIN, acrossEpochs, readState, rereadState } from "./state.js";
import { readTag, readTags } from "./tags.js";

export const VERIFY_OPTIONS = { ...check.LONG_CALL, snapshots: check.strings, full: check.flag };

/** Checks snapshots as a reader would find them: each through its own index. */
class Verification {
  readonly problems: Problem[] = [];
  readonly #epoch: Epoch;
  readonly #options: RemoteVerifyOptions;
  readonly #frames: Frames;
  readonly #advance: (bytes: number) => void;
  /** The lengths of the chunks that have been read, by place and hash. */
  readonly #lengths = new Map<string, number>();
  #packSizes = new Map<string, number>();
  /** The snapshots of earlier epochs have one index, and so one audit. */
  #older: Audit | undefined;

  constructor(epoch: Epoch, options: RemoteVerifyOptions) {
    this.#epoch = epoch;
    this.#options = options;
    this.#frames = new Frames(epoch.link);
    this.#advance = meter(options, "verify", "bytes");
  }

  #note(snapshot: string | null, message: string): void {
    this.problems.push({ snapshot, area: null, path: null, message });
  }

  async #checkPack({ pack, offset, length }: Place): Promise<void> {
    // It may be newer than the listing.
    if (!this.#packSizes.has(pack))
      this.#packSizes.set(pack, (await listPacks(this.#epoch.link, pack))[0]?.size ?? 0);
    const size = this.#packSizes.get(pack) as number;
    if (offset + length > size) throw corrupt(`${PACKS}${pack} is ${size === 0 ? "missing" : "cut short"}`);
  }

  #auditOver(index: Index): Audit {
    const locate = async (hash: Hash): Promise<Place> => {
      const place = (await index.locate([hash])).get(hash);
      if (!place) throw missingObject(hash);
      await this.#checkPack(place);
      return place;
    };
    const checkChunk: AuditOptions["checkChunk"] = async ({ hash, length }) => {
      const place = await locate(hash);
      if (!this.#options.full) return;
      const key = `${frameKey(place)} ${place.slot} ${hash}`;
      if (!this.#lengths.has(key)) {
        this.#lengths.set(key, (await this.#frames.object(hash, place)).length);
        this.#advance(length);
      }
      if (this.#lengths.get(key) !== length) throw wrongLength();
    };
    return new Audit({
      objects: { get: async (hash) => this.#frames.object(hash, await locate(hash)) },
      checkChunk,
    });
  }

  /** Whether it is there, sound or not. */
  async #checkSnapshot(ref: string, find: typeof readRecord): Promise<boolean> {
    const epoch = this.#epoch;
    const record = await find(epoch, ref).catch(damageOrThrow);
    if (record instanceof Error)
      this.#note((record.details.snapshot as string | undefined) ?? null, damageIn(record) as string);
    else if (record) {
      this.#older ??= this.#auditOver(epoch.indexOf([]));
      const audit = record.epoch < epoch.number ? this.#older : this.#auditOver(epoch.indexOf([record]));
      this.problems.push(...(await audit.problemsOf(record.snapshot.id, rootsOf(record.snapshot))));
    }
    return record !== undefined;
  }

  async run(): Promise<void> {
    const { link } = this.#epoch;
    const { snapshots: refs } = this.#options;
    this.#packSizes = new Map((await listPacks(link)).map(({ name, size }) => [name, size]));
    for (const ref of refs ?? []) await this.#checkSnapshot(ref, findRecord);
    if (refs) return;
    const tags = await readTags(link);
    const there = new Set<string>();
    for (const id of await recordIds(link)) if (await this.#checkSnapshot(id, readRecord)) there.add(id);
    for (const { name, snapshot, damage } of tags) {
      if (damage) this.#note(null, `the tag ${quote(name)} cannot be read: ${damageIn(damage)}`);
      // It may have moved on, and its snapshot been removed, since it was read.
      else if (snapshot !== null && !there.has(snapshot) && (await readTag(link, name)).snapshot === snapshot)
        this.#note(snapshot, `it is missing, and the tag ${quote(name)} names it`);
    }
  }
}

export async function verifyRemote(link: Link, options: RemoteVerifyOptions): Promise<VerifyResult> {
  const first = await readState(link);
  const [ref] = options.snapshots ?? [];
  if (!first && ref !== undefined) throw notOnRemote(link, ref);
  if (!first) return { ok: true, problems: [] };
  return acrossEpochs(first, async (epoch) => {
    const verification = new Verification(epoch, options);
    await verification.run();
    const { problems } = verification;
    if (problems.length > 0 && (await rereadState(link)).number !== epoch.number) return AGAIN;
    return { ok: problems.length === 0, problems };
  });
}
