/** gc and du. */
import type { Command } from "commander";
import { bytes, counted, mention, shown } from "../../display/text.js";
import type { GcOptions, Usage } from "../../index.js";
import { price, size } from "../arguments.js";
import { define } from "../define.js";
import { UsageError } from "../failure.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";
import { fields, table } from "../terminal/table.js";

interface DuFlags {
  price?: number;
  freeAllowance?: number;
  summary?: boolean;
}

async function gc(session: Session, { dryRun, thorough, cacheBytes }: GcOptions): Promise<void> {
  const result = await (await session.store()).gc({ ...session.call, dryRun, thorough, cacheBytes });
  const work: [number, string, string][] = [
    [result.packsDeleted, "pack", "deleted"],
    [result.packsRewritten, "pack", "rewritten"],
    [result.leftoversCleared, "leftover", "from crashes cleared"],
    [result.undoPointsExpired, "undo point", "expired"],
    [result.layersEvicted, "cached layer", "evicted"],
  ];
  const done = work.flatMap(([count, noun, verb]) => (count > 0 ? `${counted(count, noun)} ${verb}` : []));
  const freed = `${dryRun ? "Would free about" : "Freed"} ${bytes(result.freedBytes + result.cacheFreedBytes)}`;
  session.out.result(result, [done.length > 0 ? `${freed}: ${done.join(", ")}.` : "There is nothing to free."]);
  if (result.deferredBytes > 0)
    session.out.warn(`${bytes(result.deferredBytes)} stays for the next gc, because a writer may still need it.`);
}

/** Formats an amount with two decimals, or with two significant digits if it is below 0.1. */
function money(amount: number): string {
  return amount.toFixed(amount > 0 && amount < 0.1 ? Math.min(12, 1 - Math.floor(Math.log10(amount))) : 2);
}

function* usageLines(path: string, usage: Usage, summary = false): Generator<string> {
  const { snapshots, cost, quotaBytes, freeableBytes } = usage;
  if (!summary && snapshots.length > 0) {
    const rows = snapshots.map((each) => [
      mention(each),
      ...[each.logicalBytes, each.addedBytes, each.freeableBytes].map(bytes),
    ]);
    yield* table([["SNAPSHOT", "SIZE", "ADDED", "FREES"].map(style.dim), ...rows], [1, 2, 3]);
    yield "";
  }
  if (!summary && usage.workspaces.length > 0) {
    const rows = usage.workspaces.map((each) => [
      shown(each.name),
      ...[each.snapshotBytes, each.undoBytes, each.liveBytes, each.upperBytes].map(bytes),
    ]);
    yield* table([["WORKSPACE", "SNAPSHOTS", "UNDO", "LIVE", "UPPER"].map(style.dim), ...rows], [1, 2, 3, 4]);
    yield "";
  }
  yield* fields({
    Store: shown(path),
    Total: `${bytes(usage.totalBytes)} (packs ${bytes(usage.packBytes)}, catalog ${bytes(usage.catalogBytes)})`,
    "Cached layers": usage.cacheBytes > 0 && `${bytes(usage.cacheBytes)} more, for overlay workspaces`,
    "Live files": !!usage.liveBytes && `${bytes(usage.liveBytes)} more, in the store's workspace directories`,
    Damaged: usage.damagedBytes > 0 && `${bytes(usage.damagedBytes)} more, set aside by repair`,
    Garbage: usage.garbageBytes > 0 && `${bytes(usage.garbageBytes)}, for "varve gc"`,
    "Undo and pauses": usage.undoBytes > 0 && bytes(usage.undoBytes),
    Quota: quotaBytes !== null && `${bytes(usage.quotaUsedBytes ?? 0)} of ${bytes(quotaBytes)} used`,
    Cost: cost && `${money(cost.perMonth)} a month, ${money(cost.perDay)} a day, for ${bytes(cost.billableBytes)}`,
  });
  if (freeableBytes === null) return;
  yield `\nRemoving ${snapshots.length === 1 ? "it" : "them all"} would free about ${bytes(freeableBytes)}.`;
}

async function du(session: Session, refs: string[], { price, freeAllowance, summary }: DuFlags): Promise<void> {
  if (freeAllowance !== undefined && price === undefined) throw new UsageError("--free-allowance needs --price.");
  const store = await session.store();
  const ids = (await Promise.all(refs.map((ref) => session.lookup(ref)))).map(({ id }) => id);
  const snapshots = ids.length > 0 ? ids : undefined;
  const usage = await store.usage({ ...session.call, snapshots, pricePerGbMonth: price, freeAllowance });
  session.out.result(usage, usageLines(store.path, usage, summary));
}

export function addSpace(program: Command, session: Session): void {
  define(program, "gc", "delete unused data to free space\nSafe to run while the store is in use.", {
    gc: "",
    "gc --thorough": "after removing a snapshot that held a secret",
  })
    .option("-n, --dry-run", "show what would be freed")
    .option("--thorough", "rewrite every pack that contains unused data, however little")
    .option("--cache-bytes <size>", "evict unused cached layers down to this size (default: 8GiB)", size)
    .action((flags: GcOptions) => gc(session, flags));

  define(
    program,
    "du [refs...]",
    `show the disk usage of the store, of each snapshot and of each workspace
    SIZE is the total size of a snapshot's files and state. ADDED is the stored data that it was the first to use.
    FREES is the stored data that nothing else uses.
    LIVE is what a workspace keeps in the store outside the packs, including an overlay's UPPER directory.`,
    {
      du: "",
      "du try-1 try-2": "what removing both would free",
      "du -s --price 0.023 --free-allowance 10GB": "estimate the storage cost",
    },
  )
    .option("-s, --summary", "show only the totals")
    .option("--price <amount>", "the price per GB per month, in any currency", price)
    .option("--free-allowance <size>", "how much storage is free of charge", size)
    .action((refs: string[], flags: DuFlags) => du(session, refs, flags));
}
