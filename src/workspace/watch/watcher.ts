/**
 * Keeps track of what changes in one workspace, so that captures need not scan it. Whenever it is in doubt it gives
 * no answer, which makes the capture scan, and it starts over.
 *
 * A few changes raise no event and are not polled, such as a write through a new hard link in a workspace that has
 * too many files to watch each. A scan in the background finds those.
 */

import type { Watcher, WatcherState } from "../../api/workspaces.js";
import type { DirectoryHandle } from "../../files/directory.js";
import { findDirectory, handleOf } from "../../files/directory.js";
import type { Rules } from "../../files/ignore/rules.js";
import { fingerprintOf, matcherOf } from "../../files/ignore/rules.js";
import type { LeftOutReason } from "../../files/scan/index-file.js";
import type { CaptureReport } from "../../files/watch/change-log.js";
import { ChangeLog } from "../../files/watch/change-log.js";
import type { PolledFile } from "../../files/watch/native-watch.js";
import { canWatch, NativeWatch } from "../../files/watch/native-watch.js";
import type { Path } from "../../layers/encoding/paths.js";
import { Queues } from "../../platform/waiting.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Storage } from "../../store/storage.js";
import { holding } from "../../tree/holds.js";
import { resolveWorkspace } from "../../tree/refs.js";
import { surveyFiles } from "../capture.js";
import { activeOf } from "../directories.js";
import { driverOf } from "../drivers/index.js";
import { scanForWatcher } from "../live-diff.js";
import type { Ask, LocalWatcher, WatchAnswer } from "./client.js";
import { viewOf } from "./client.js";
import { serve } from "./server.js";

const MIN_SCAN_INTERVAL_MS = 30_000;
/** The time between background scans, as a multiple of the time that one takes. */
const REST = 50;

interface Watching {
  native: NativeWatch;
  log: ChangeLog;
  view: string;
  rules: Rules;
  fingerprint: string;
  excluded: ReadonlySet<Path>;
  /** Files to poll, which the addon has not been told of yet. */
  polled: PolledFile[];
}

function excludedDirectories(rules: Rules, leftOut: readonly [Path, LeftOutReason][]): Path[] {
  const excludes = matcherOf(rules);
  return leftOut.flatMap(([path, reason]) => (reason === "excluded" && excludes(path, true) ? path : []));
}

export class WorkspaceWatcher implements LocalWatcher {
  readonly handles = new Set<Watcher>();
  state: WatcherState = "starting";
  readonly #storage: Storage;
  readonly #id: string;
  readonly #closed = new AbortController();
  /** Orders the calls to the addon, and apart from those, the background scans. */
  readonly #queues = new Queues();
  #watching: Watching | undefined;
  #stopServer: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(storage: Storage, id: string) {
    this.#storage = storage;
    this.#id = id;
  }

  /** Resolves when the latest start or background scan has ended. It never fails. */
  settled(): Promise<void> {
    return this.#queues.run("scan", async () => {});
  }

  /** Starts watching, or if it is watching, scans for changes that raised no event. It never fails. */
  refresh(): Promise<void> {
    return this.#queues.run("scan", async () => {
      if (this.#closed.signal.aborted) return;
      clearTimeout(this.#timer);
      const started = performance.now();
      await this.#storage.inBackground(() => this.#refresh()).catch(() => this.#stop("failed"));
      const pause = Math.max(MIN_SCAN_INTERVAL_MS, REST * (performance.now() - started));
      this.#timer = setTimeout(() => this.refresh(), pause).unref();
    });
  }

  async #refresh(): Promise<void> {
    const [storage, { signal }] = [this.#storage, this.#closed];
    const row = resolveWorkspace(storage.catalog, this.#id);
    // A mount knows its own changes.
    if (driverOf(row).mount) return this.#stop("watching");
    const directory = handleOf(row.path);
    if (!canWatch(directory)) return this.#stop("unsupported");
    if (!this.#watching || this.#watchesExcluded(this.#watching)) await this.#start(row, directory);
    if (!this.#watching) return;
    if (!storage.options.readOnly)
      this.#stopServer ??= await serve(storage, this.#id, this.ask).catch(() => undefined);
    // Without a snapshot, this would read every file for nothing. The first snapshot sets the baseline.
    if (row.active !== null) await scanForWatcher(storage, row, signal);
  }

  /** Whether an excluded directory has appeared since the start. Its watches are wasted. */
  #watchesExcluded({ log, rules, excluded }: Watching): boolean {
    return excludedDirectories(rules, log.baseline?.leftOut ?? []).some((path) => !excluded.has(path));
  }

  async #start(row: WorkspaceRow, directory: DirectoryHandle): Promise<void> {
    const [storage, { signal }] = [this.#storage, this.#closed];
    await this.#stop("starting");
    const view = viewOf(directory);
    const { rules, leftOut, entries } = await holding(
      storage,
      "read",
      () => activeOf(storage, resolveWorkspace(storage.catalog, row.id)),
      (_active, base) => surveyFiles(storage, row, base, signal),
    );
    const excluded = excludedDirectories(rules, leftOut);
    const native = await NativeWatch.start(storage, directory, { excluded, entries }, signal);
    const fingerprint = fingerprintOf(storage.context, rules);
    const log = new ChangeLog();
    this.#watching = native && { native, log, view, rules, fingerprint, excluded: new Set(excluded), polled: [] };
    this.state = native ? "watching" : "failed";
  }

  async #stop(state: WatcherState): Promise<void> {
    const watching = this.#watching;
    this.#watching = undefined;
    this.state = state;
    if (watching) await this.#queues.run("addon", () => watching.native.close()).catch(() => {});
  }

  #startOver(watching: Watching): null {
    if (watching !== this.#watching) return null;
    void this.#stop("starting");
    void this.refresh();
    return null;
  }

  readonly ask: Ask = async (request) => {
    const watching = this.#watching;
    if (!watching) return null;
    if ("report" in request) return this.#accept(watching, request.report);
    if (request.view === watching.view) return this.#queues.run("addon", () => this.#read(watching));
    const directory = findDirectory(resolveWorkspace(this.#storage.catalog, this.#id).path);
    return directory && viewOf(directory) === watching.view ? null : this.#startOver(watching);
  };

  async #read(watching: Watching): Promise<WatchAnswer> {
    if (watching !== this.#watching) return null;
    const changed = await watching.native.read(watching.polled.splice(0)).catch(() => "lost" as const);
    if (changed === "lost") return this.#startOver(watching);
    if (changed === "behind") return null;
    watching.log.add(changed);
    return watching.log.read();
  }

  #accept(watching: Watching, report: CaptureReport): null {
    // Under other rules, a directory that is not watched may no longer be excluded.
    if (report.baseline.rules !== watching.fingerprint) return this.#startOver(watching);
    if (!watching.log.report(report)) return null;
    const paths = watching.native.watchesFiles ? report.open : [...report.open, ...report.linked];
    for (const path of paths) watching.polled.push([path, report.timestamp]);
    return null;
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.settled();
    clearTimeout(this.#timer);
    this.#stopServer?.();
    this.#stopServer = undefined;
    await this.#stop("closed");
    await this.#queues.run("addon", async () => {});
  }
}
