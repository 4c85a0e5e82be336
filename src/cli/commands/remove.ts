/** rm and prune. */
import { type Command, Option } from "commander";
import { bytes, counted, escaped, mention, number, quoted } from "../../display/text.js";
import type { KeepReason, Pairs, PrunePolicy, PruneResult, RemoveResult, Store } from "../../index.js";
import { age, count, size } from "../arguments.js";
import { define, yesOption } from "../define.js";
import { mentionId } from "../describe.js";
import type { Session } from "../session.js";
import { labelOption } from "../settings.js";
import { style } from "../terminal/style.js";
import { table } from "../terminal/table.js";

const DRY_RUN = "show what would happen";

interface RemoveFlags {
  reparent?: boolean;
  recursive?: boolean;
  dryRun?: boolean;
  yes?: boolean;
}

interface PruneFlags extends PrunePolicy {
  label?: Pairs;
  takenBy?: string;
  all?: boolean;
  yes?: boolean;
}

const REASONS: Record<KeepReason, string> = {
  last: "among the last",
  within: "recent",
  hourly: "newest of its hour",
  daily: "newest of its day",
  budget: "fits the budget",
  named: "named",
  active: "active",
  "in-use": "in use",
  shared: "branches part here",
};

/** The removal is done, so a failure of this estimate must not look like its own. */
async function nextGcFrees({ out, call }: Session, store: Store): Promise<number | null> {
  try {
    return (await store.gc({ ...call, dryRun: true })).freedBytes;
  } catch (error) {
    out.warn(`Cannot tell what the next gc frees. ${escaped((error as Error).message)}`);
    return null;
  }
}

function freesLine(freeable: number | null, dryRun: boolean): string[] {
  if (freeable === null) return [];
  if (freeable <= 0) return [`That ${dryRun ? "would leave" : "leaves"} nothing for "varve gc" to free.`];
  return [
    `${dryRun ? "That would let" : "The next"} "varve gc" ${dryRun ? "free" : "frees"} about ${bytes(freeable)}.`,
  ];
}

/** "try-1 (3f9a01bc), merging it into ...". */
async function consequence(store: Store, subject: string, result: RemoveResult): Promise<string> {
  const heirs = await Promise.all([
    ...result.children.map((id) => mentionId(store.snapshots, id)),
    ...result.workspaces.map(
      async (id) => `the unsaved changes of ${quoted((await store.workspaces.get(id)).name)}`,
    ),
  ]);
  if (heirs.length > 0) return `${subject}, merging it into ${heirs.join(" and ")}`;
  return result.removed.length > 1 ? `${subject} and ${counted(result.removed.length - 1, "descendant")}` : subject;
}

async function rm(
  session: Session,
  ref: string,
  { reparent, recursive, dryRun = false, yes }: RemoveFlags,
): Promise<void> {
  const store = await session.store();
  const snapshot = await session.lookup(ref);
  const remove = (isDry: boolean): Promise<RemoveResult> =>
    store.snapshots.remove(snapshot.id, { ...session.call, reparent, recursive, dryRun: isDry });
  const tell = (result: RemoveResult): Promise<string> => consequence(store, mention(snapshot), result);
  await session.confirm(yes || dryRun, async () => `Remove ${await tell(await remove(true))}?`);
  const result = await remove(dryRun);
  const freeableBytes = dryRun
    ? (await store.usage({ ...session.call, snapshots: result.removed })).freeableBytes
    : await nextGcFrees(session, store);
  session.out.result({ ...result, freeableBytes }, [
    `${dryRun ? "Would remove" : "Removed"} ${await tell(result)}.`,
    ...freesLine(freeableBytes, dryRun),
  ]);
}

function verdicts({ kept, removed }: PruneResult): Generator<string> {
  return table([
    ...removed.map((each) => [style.red("remove"), mention(each)]),
    ...kept.map((each) => [
      style.green("keep"),
      mention(each),
      each.reasons.map((reason) => REASONS[reason]).join(", "),
    ]),
  ]);
}

async function prune(session: Session, flags: PruneFlags): Promise<void> {
  const { keepLast, keepWithin, keepHourly, keepDaily, maxBytes, keepNone, includeNamed, dryRun = false } = flags;
  const store = await session.store();
  const workspace = flags.takenBy ?? (flags.all ? undefined : (await session.workspaceIfAny())?.name);
  const rules = { keepLast, keepWithin, keepHourly, keepDaily, maxBytes, keepNone, includeNamed };
  const policy = { ...session.call, ...rules, workspace, labels: flags.label };
  const tell = ({ removed, kept }: PruneResult): string =>
    `${number(removed.length)} of ${counted(removed.length + kept.length, "snapshot")} ` +
    (workspace === undefined ? "in the whole store" : `that ${quoted(workspace)} took`);
  await session.confirm(flags.yes || dryRun, async () => {
    const plan = await store.prune({ ...policy, dryRun: true });
    return plan.removed.length > 0 ? `Remove ${tell(plan)}? (--dry-run lists them.)` : undefined;
  });
  const result = await store.prune({ ...policy, dryRun });
  if (session.out.wantsJson) return session.out.json(result);
  session.out.result(result, [
    ...verdicts(result),
    `${dryRun ? "Would remove" : "Removed"} ${tell(result)}.`,
    ...freesLine(dryRun ? result.freeableBytes : await nextGcFrees(session, store), dryRun),
  ]);
}

export function addRemove(program: Command, session: Session): void {
  define(
    program,
    "rm <ref>",
    `remove a snapshot
    No other snapshot and no workspace's files change: what depends on it takes over its layer.`,
    {
      "rm try-1": "",
      "rm base --reparent": "although it has several children",
      "rm try-2 -r -n": "what a branch holds",
    },
  )
    .addOption(new Option("--reparent", "with two or more dependants, merge it into each").conflicts("recursive"))
    .option("-r, --recursive", "remove its descendants too")
    .option("-n, --dry-run", DRY_RUN)
    .addOption(yesOption())
    .action((ref: string, flags: RemoveFlags) => rm(session, ref, flags));

  define(
    program,
    "prune",
    `remove old snapshots by a policy
    A snapshot stays if any rule keeps it, or if it is named, active or in use.
    In a workspace, only the snapshots that it took are considered; elsewhere, all.`,
    {
      "prune --keep-last 10 --keep-daily 7": "",
      "prune --keep-within 2w --dry-run": "what would go, and why the rest stays",
      "prune --all --max-bytes 10GB --yes": "fit the whole store in a budget",
    },
  )
    .option("--keep-last <n>", "keep each workspace's newest N", count)
    .option("--keep-within <age>", "keep those no older than this", age)
    .option("--keep-hourly <n>", "keep the newest of each of the last N hours that have one", count)
    .option("--keep-daily <n>", "the same by days (UTC)", count)
    .option("--max-bytes <size>", "then drop the oldest until the rest fits, sparing --keep-last", size)
    .option("--keep-none", "keep only what is named, active or in use")
    .option("--include-named", "treat named snapshots like the others")
    .addOption(labelOption("consider only snapshots with this label"))
    .option("--taken-by <workspace>", "consider only those that this workspace took")
    .addOption(new Option("-a, --all", "consider the whole store").conflicts("takenBy"))
    .option("-n, --dry-run", DRY_RUN)
    .addOption(yesOption())
    .action((flags: PruneFlags) => prune(session, flags));
}
