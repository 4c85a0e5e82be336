import { rmdir } from "node:fs/promises";
import type { Area } from "../../api/common.js";
import { failure } from "../../errors.js";
import type { Exchange } from "../../files/checkout/checkout.js";
import { Checkout } from "../../files/checkout/checkout.js";
import { handleOf, stagingNameOf } from "../../files/directory.js";
import { fingerprintOf } from "../../files/ignore/rules.js";
import { AREAS } from "../../layers/entry.js";
import { makeDirectory } from "../../platform/modes.js";
import { directoryOf, openArea } from "../directories.js";
import { driverOf } from "../drivers/index.js";
import { rootsToRelocate } from "../references.js";
import type { Planned } from "./plan.js";
import { hasSteps, rulesFor } from "./plan.js";
import type { RestoreCall } from "./request.js";

/** Stages the new content of a restore, with one exchange for each directory that changes. */
export class Staging {
  exchanges: Exchange[] = [];
  readonly #call: RestoreCall;
  /** For each directory that was missing, a function that rolls back its recreation. */
  readonly #rebuilt: (() => Promise<unknown>)[] = [];

  constructor(call: RestoreCall) {
    this.#call = call;
  }

  get checkouts(): Checkout[] {
    return this.exchanges.filter((each) => each instanceof Checkout);
  }

  /** Replaces whatever was staged before. With `inPlace`, the driver is not asked for a new mount. */
  async stage(planned: Planned, { inPlace = false } = {}): Promise<void> {
    const { storage, row, draft, options } = this.#call;
    await this.clear();
    for (const area of AREAS) {
      if (!openArea(storage, row, area)) await this.#rebuild(area);
      if (!hasSteps(planned.plans[area])) continue;
      const remount = area === "files" && !inPlace ? await this.#prepareRemount(planned) : undefined;
      const exchange = remount ?? this.#newCheckout(planned, area);
      this.exchanges.push(exchange);
      if (exchange instanceof Checkout) await exchange.stage(draft, options);
    }
  }

  async clear(): Promise<void> {
    for (const exchange of this.exchanges.splice(0)) await exchange.clear();
  }

  /**
   * Cleans up after a failure that changed nothing. A recreated directory is removed again, since an empty one
   * would look as if all its files had been deleted.
   */
  async abandon(): Promise<void> {
    await this.clear();
    await Promise.allSettled(this.#rebuilt.map((rollBack) => rollBack()));
  }

  /**
   * Forgets the checkouts, so that `clear` does not delete their directories. After a partial swap, the files moved
   * there may be in no undo point yet.
   */
  keepDirectories(): void {
    this.exchanges = this.exchanges.filter((each) => !(each instanceof Checkout));
  }

  async #prepareRemount({ live, plans, to }: Planned): Promise<Exchange | undefined> {
    const { storage, row, request, options } = this.#call;
    // No other workspace would use a cached layer of an apply's merged files.
    if (request.interrupted || request.applies) return undefined;
    const replacement = {
      to,
      plan: plans.files,
      leftOut: [...live.files.leftOut.keys()],
      timestamp: live.files.timestamp,
    };
    return driverOf(row).mount?.prepareRemount(storage, row, replacement, options);
  }

  #newCheckout({ live, plans, to: { saved, touch } }: Planned, area: Area): Checkout {
    const { storage, row } = this.#call;
    return new Checkout(storage, {
      workspace: handleOf(directoryOf(storage, row, area)),
      key: { workspace: row.key, area },
      stagingName: stagingNameOf(row),
      live: live.roots[area],
      plan: plans[area],
      policy: { trusted: saved.trusted },
      touch: touch && area === "files",
      references: rootsToRelocate(row, area === "files" ? saved : undefined),
      fingerprint: fingerprintOf(storage.context, rulesFor(area, saved)),
    });
  }

  async #rebuild(area: Area): Promise<void> {
    const { storage, row } = this.#call;
    const path = directoryOf(storage, row, area);
    try {
      if (area === "state") makeDirectory(path);
      this.#rebuilt.push(area === "state" ? () => rmdir(path) : await driverOf(row).rebuild(storage, row));
    } catch (error) {
      throw failure(error, "rebuild the directory", path);
    }
  }
}
