/** Handles processes that write in the workspace during a restore. */

import type { Area } from "../../api/common.js";
import type { KeptPath, RestoreOptions, RevertResult } from "../../api/workspaces.js";
import type { Checkout } from "../../files/checkout/checkout.js";
import { filesToFree, freeFiles } from "../../files/checkout/free-space.js";
import { type DirectoryHandle, handleOf, namesIn } from "../../files/directory.js";
import { moveLogsBack } from "../../files/in-use/logs.js";
import { findWriters, openForWriting } from "../../files/in-use/open-for-writing.js";
import { findMapped } from "../../files/opener.js";
import type { Timestamp } from "../../files/timestamp.js";
import { type Path, Scope, toText } from "../../layers/encoding/paths.js";
import { AREAS, type Roots } from "../../layers/entry.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import type { Live } from "../capture.js";
import { directoryOf } from "../directories.js";
import { driverOf } from "../drivers/index.js";
import { addLateWrites } from "./late-writes.js";
import { Logs } from "./logs.js";
import type { Plans } from "./plan.js";
import type { RestoreCall } from "./request.js";

/** A compiler closes its output within this time, and a database never does. */
const TIMEOUT_MS = 2000;

export class OpenFiles {
  readonly #storage: Storage;
  readonly #draft: Draft;
  readonly #row: WorkspaceRow;
  readonly #options: RestoreOptions;
  /** The live trees plus all known late writes. `#timestamps` has the time up to which they are complete. */
  #roots: Roots | undefined;
  readonly #timestamps: Partial<Record<Area, Timestamp>> = {};
  readonly #logs: Partial<Record<Area, Logs>> = {};
  /** The paths that the restore itself removed from the discarded files, which must not count as deletions. */
  readonly #freed: Record<Area, Set<Path>> = { files: new Set(), state: new Set() };
  readonly #kept: KeptPath[] = [];

  constructor({ storage, draft, row, options }: RestoreCall) {
    this.#storage = storage;
    this.#draft = draft;
    this.#row = row;
    this.#options = options;
  }

  get #ignoresWriters(): boolean {
    return Boolean(this.#options.force || this.#options.freeze);
  }

  /** Refuses if a process would go on writing a file that the plans discard. Returns the open logs among those. */
  async check(live: Live, plans: Plans, areas: readonly Area[], needsLogs = false): Promise<Record<Area, Path[]>> {
    const [storage, row] = [this.#storage, this.#row];
    const logs: Record<Area, Path[]> = { files: [], state: [] };
    for (const area of this.#ignoresWriters && !needsLogs ? [] : areas) {
      const paths = plans[area].moves.filter(({ before }) => before).map(({ path }) => path);
      const since = live[area].timestamp;
      if (paths.length === 0 || !since) continue;
      const handle = handleOf(directoryOf(storage, row, area));
      const { inodes } =
        (area === "files" && (await driverOf(row).mount?.scanHints(storage, row, undefined))) || {};
      const origin = { directory: handle, inodes, mapped: await findMapped(storage.context, handle, inodes) };
      const waiting = {
        timeoutMs: this.#ignoresWriters ? 0 : TIMEOUT_MS,
        signal: this.#options.signal,
      };
      const open = await findWriters(storage, { origin, paths, since }, waiting);
      if (open.paths.length > 0 && !this.#ignoresWriters) throw openForWriting(open, area);
      logs[area] = open.logs;
    }
    return logs;
  }

  #filesToFree(plans: Plans, area: Area): ReturnType<typeof filesToFree> {
    return filesToFree(this.#draft, directoryOf(this.#storage, this.#row, area), plans[area]);
  }

  async canFree(plans: Plans): Promise<boolean> {
    const found = await Promise.all(AREAS.map((area) => this.#filesToFree(plans, area).catch(() => [])));
    return found.some((files) => files.length > 0);
  }

  #logsIn(live: Live, area: Area): Logs {
    this.#logs[area] ??= new Logs(this.#storage, this.#draft, live.roots[area]);
    return this.#logs[area];
  }

  /**
   * Deletes the files to be replaced, which the undo point holds. An open log would keep its space, so it is
   * truncated.
   */
  async free(live: Live, plans: Plans, logs: Record<Area, Path[]>): Promise<void> {
    for (const area of AREAS) {
      const { timestamp: since, uncacheable } = live[area];
      if (!since) continue;
      const files = (await this.#filesToFree(plans, area)).filter(([path]) => !logs[area].includes(path));
      const handle = handleOf(directoryOf(this.#storage, this.#row, area));
      const freed = await freeFiles(this.#storage.context, { directory: handle, files, since, uncacheable });
      this.#freed[area] = new Set(freed);
      const request = { workspace: handle, suspendsWriters: !this.#options.freeze, needsRoom: true };
      await this.#logsIn(live, area).cut(
        logs[area].map((path) => ({ path })),
        request,
      );
    }
  }

  /** Moves back the logs that the swap moved out, and gives them the target's content where possible. */
  async #keepLogs(live: Live, { area, workspace, discarded, spare }: Checkout, paths: Path[]): Promise<void> {
    if (paths.length === 0) return;
    const returned = await this.#storage.helpers.run(moveLogsBack, { workspace, discarded, spare, paths });
    const logs = returned.map((path) => ({ path, index: paths.indexOf(path) }));
    const restored = await this.#logsIn(live, area).cut(logs, {
      workspace,
      spare,
      suspendsWriters: !this.#options.freeze,
      needsRoom: false,
    });
    for (const path of returned) {
      this.#freed[area].add(path);
      if (!restored.has(path)) this.#kept.push({ path: toText(path), area, reason: "open-log" });
    }
  }

  async #add(live: Live, checkout: Checkout, discarded: DirectoryHandle, whole?: Path[]): Promise<Roots> {
    const { area, workspace } = checkout;
    const roots = this.#roots ?? live.roots;
    const { tree, timestamp } = await addLateWrites(this.#storage, this.#draft, this.#row, {
      area,
      workspace,
      discarded,
      whole,
      rules: live.rules,
      tree: roots[area],
      skips: (path, entry) => !entry && this.#freed[area].has(path),
      suspendsWriters: !this.#options.freeze,
    });
    this.#timestamps[area] = timestamp;
    this.#roots = { ...roots, [area]: tree };
    return this.#roots;
  }

  /**
   * After the swap, returns the live trees as the swap found them. `onChange` is called before any file is
   * modified.
   */
  async rescue(live: Live, checkouts: readonly Checkout[], onChange: () => void): Promise<Roots> {
    for (const checkout of checkouts) {
      const { area, discarded, plan } = checkout;
      const { timestamp: since, uncacheable } = live[area];
      if (!since) continue;
      const paths = plan.moves.map(({ path }) => path);
      const waiting = { timeoutMs: this.#ignoresWriters ? 0 : TIMEOUT_MS };
      const found = await findWriters(
        this.#storage,
        { origin: { directory: discarded, mapped: [] }, paths, since },
        waiting,
      );
      const hasProblem = new Scope(this.#draft.session ? uncacheable : []);
      const changed = new Set([
        ...checkout.changed,
        ...found.changed,
        ...paths.filter((path) => hasProblem.touches(path)),
      ]);
      if (changed.size === 0) continue;
      onChange();
      await this.#keepLogs(live, checkout, found.logs);
      await this.#add(live, checkout, discarded, [...changed]);
    }
    for (const area of AREAS) {
      const [logs, roots] = [this.#logs[area], this.#roots ?? live.roots];
      if (logs) this.#roots = { ...roots, [area]: await logs.addTo(roots[area]) };
    }
    return this.#roots ?? live.roots;
  }

  /**
   * After the commit, deletes the discarded files. A process whose working directory is among them may still write
   * there, so `save` gets the live trees with those writes. The revert is already done, so on failure the remaining
   * files are set aside.
   */
  async clear(live: Live, checkouts: readonly Checkout[], save: (roots: Roots) => Promise<void>): Promise<void> {
    for (const checkout of this.#draft.session ? checkouts : []) {
      try {
        const since = this.#timestamps[checkout.area] ?? live[checkout.area].timestamp;
        const late = since && (await checkout.eraseDiscarded(since));
        if (!late) continue;
        const request = { origin: { directory: late, mapped: [] }, paths: namesIn(late), since };
        await findWriters(this.#storage, request, { timeoutMs: this.#ignoresWriters ? 0 : TIMEOUT_MS });
        await save(await this.#add(live, checkout, late));
      } catch {
        checkout.setAside();
      }
    }
  }

  /** Returns the result with the open logs that were not restored moved from `changes` to `kept`. */
  withKept<Result extends Pick<RevertResult, "changes" | "kept">>(result: Result): Result {
    const stays = ({ path, area }: RevertResult["changes"][number]): boolean =>
      this.#kept.some((log) => log.area === area && log.path === path);
    return {
      ...result,
      changes: result.changes.filter((change) => !stays(change)),
      kept: [...result.kept, ...this.#kept],
    };
  }
}
