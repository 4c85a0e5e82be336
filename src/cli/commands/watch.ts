/** watch: keeps track of changes, for the other commands and for hooks. */

import { once } from "node:events";
import type { Command } from "commander";
import { escaped, localTime, mention, shown } from "../../display/text.js";
import type { Watcher } from "../../index.js";
import { age } from "../arguments.js";
import { define } from "../define.js";
import { summarise } from "../diff/listing.js";
import { serveHooks } from "../hooks/server.js";
import type { Session } from "../session.js";

const WHY_SCANNING: Partial<Record<Watcher["state"], string>> = {
  unsupported: "This system or filesystem does not report changes, so commands still scan.",
  failed:
    "Not every directory can be watched, so commands still scan. " +
    "Raise fs.inotify.max_user_watches, or exclude large and unreadable directories.",
};

async function watch(session: Session, { snapshotAfter }: { snapshotAfter?: number }): Promise<void> {
  const { out, interrupts } = session;
  const [workspace, store] = [await session.workspace(), await session.store()];
  const flush = (): void => void out.flush().catch(() => {});
  const watcher = await workspace.watch({
    snapshotWhenQuiet: snapshotAfter,
    onSnapshot(saved) {
      out.result(saved, [`${localTime(saved.createdAt)}  Saved ${mention(saved)}: ${summarise(saved.stats)}.`]);
      flush();
    },
    onError({ message }) {
      out.note(`${localTime(Date.now())}  A snapshot failed. ${escaped(message)}`);
      flush();
    },
  });
  const stopServing = await serveHooks(store, workspace);
  const { state } = watcher;
  const warning = WHY_SCANNING[state];
  if (warning) out.warn(warning);
  out.result({ workspace: workspace.id, state }, [`Watching ${shown(workspace.path)}. Ctrl-C stops.`]);
  flush();
  if (!interrupts.signal.aborted) await once(interrupts.signal, "abort");
  await stopServing();
}

export function addWatch(program: Command, session: Session): void {
  define(
    program,
    "watch",
    `track changes, so that snapshot, status and hooks need no scan
    Runs until it is stopped. Commands that overwrite or delete files still scan.`,
    { watch: "", "watch --snapshot-after 5s": "and save whenever the files have settled" },
  )
    .option(
      "--snapshot-after <age>",
      "take a snapshot whenever changed files have stayed the same for this long",
      age,
    )
    .action((flags: { snapshotAfter?: number }) => watch(session, flags));
}
