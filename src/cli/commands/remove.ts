/** rm and prune. */

import { type Command, Option } from "commander";
import { bytes, counted, escaped, mention, number, quoted } from "../../display/text.js";
import type {
  KeepReason,
  Pairs,
  PrunePolicy,
  PruneResult,
  RemoveOptions,
  RemoveResult,
  Snapshot,
  Store,
  VarveError,
} from "../../index.js";
import { age, count, size } from "../arguments.js";
import { define, yesOption } from "../define.js";
import { describeRetention, mentionId } from "../describe.js";
import { UsageError, withHint } from "../failure.js";
import { forEachArgument, type Outcome } from "../for-each-argument.js";
import type { Session } from "../session.js";
import { labelOption } from "../settings.js";
import { style } from "../terminal/style.js";
import { table } from "../terminal/table.js";

const DRY_RUN = "show what would happen";

/** The flags of prune that a stored policy can hold, and those that it cannot. */
const RULES = ["keepLast", "keepWithin", "keepHourly", "keepDaily", "maxBytes", "label"];
const ONE_OFF = ["keepNone", "includeNamed", "takenBy", "destroyed", "dryRun"];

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
  save?: boolean;
  retention?: boolean;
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
  shared: "branch point",
};

/** The removal has already succeeded, so a failure of this estimate is only a warning. */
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

/** Describes a removal, as in "try-1 (3f9a01bc), merging it into ...". */
async function describeRemoval(store: Store, subject: string, result: RemoveResult): Promise<string> {
  const dependants = await Promise.all([
    ...result.children.map((id) => mentionId(store.snapshots, id)),
    ...result.workspaces.map(
      async (id) => `the unsaved changes of ${quoted((await store.workspaces.get(id)).name)}`,
    ),
  ]);
  if (dependants.length > 0) return `${subject}, merging it into ${dependants.join(" and ")}`;
  return result.removed.length > 1 ? `${subject} and ${counted(result.removed.length - 1, "descendant")}` : subject;
}

/**
 * Plans the removal of the snapshots in this order. If any removal would be refused, it fails before anything is
 * removed.
 */
async function planRemovals(
  session: Session,
  snapshots: Snapshot[],
  { reparent, recursive }: RemoveFlags,
): Promise<RemoveResult[]> {
  const store = await session.store();
  const plans = new Map<string, RemoveResult>();
  for (const { id } of snapshots) {
    const dryRun = (options: RemoveOptions): Promise<RemoveResult> =>
      store.snapshots.remove(id, { ...session.call, ...options, dryRun: true });
    const plan = await dryRun(recursive ? { recursive } : { reparent: true });
    // A child that is removed earlier is replaced by its own dependants.
    const children = plan.children.flatMap((child) => plans.get(child)?.children ?? child);
    const workspaces = [
      ...plan.workspaces,
      ...plan.children.flatMap((child) => plans.get(child)?.workspaces ?? []),
    ];
    const dependants = children.length + workspaces.length;
    // This dry run throws the library's error for a shared snapshot.
    if (dependants > 1 && !reparent) await dryRun({});
    const merged = children.length > 0 ? "merged-into-child" : "merged-into-live";
    const outcome = dependants === 0 ? "deleted" : dependants > 1 ? "reparented" : merged;
    plans.set(id, recursive ? plan : { ...plan, outcome, children, workspaces });
  }
  // With --recursive, a descendant of another listed snapshot is removed along with that snapshot.
  const below = new Set([...plans.values()].flatMap(({ id, removed }) => removed.filter((each) => each !== id)));
  return [...plans.values()].filter(({ id }) => !below.has(id));
}

/** Resolves all refs first, since a removal changes what "@~2" means. Children are sorted before their parents. */
async function lookupAll(session: Session, refs: string[]): Promise<Snapshot[]> {
  const byId = new Map<string, Snapshot>();
  for (const snapshot of await Promise.all(refs.map((ref) => session.lookup(ref)))) byId.set(snapshot.id, snapshot);
  const depthOf = ({ parent }: Snapshot): number => {
    let depth = 0;
    for (let at = byId.get(parent ?? ""); at; at = byId.get(at.parent ?? "")) depth++;
    return depth;
  };
  const depths = new Map([...byId.values()].map((snapshot) => [snapshot, depthOf(snapshot)]));
  return [...depths].sort(([, a], [, b]) => b - a).map(([snapshot]) => snapshot);
}

async function rm(session: Session, refs: string[], flags: RemoveFlags): Promise<void> {
  const { reparent, recursive, dryRun = false, yes } = flags;
  const store = await session.store();
  const snapshots = await lookupAll(session, refs);
  const mentions = new Map(snapshots.map((snapshot) => [snapshot.id, mention(snapshot)]));
  const describe = (result: RemoveResult): Promise<string> =>
    describeRemoval(store, mentions.get(result.id) as string, result);
  const plans = await planRemovals(session, snapshots, flags);
  await session.confirm(
    yes || dryRun,
    async () => `Remove ${(await Promise.all(plans.map(describe))).join("; ")}?`,
  );
  const remove = async (plan: RemoveResult): Promise<Outcome> => {
    const result = dryRun ? plan : await store.snapshots.remove(plan.id, { ...session.call, reparent, recursive });
    return [result, [`${dryRun ? "Would remove" : "Removed"} ${await describe(result)}.`]];
  };
  const [done, lines] =
    refs.length > 1 ? await forEachArgument(session, plans, remove) : await remove(plans[0] as RemoveResult);
  const freeableBytes = dryRun
    ? (await store.usage({ ...session.call, snapshots: plans.flatMap(({ removed }) => removed) })).freeableBytes
    : await nextGcFrees(session, store);
  const withFreeable = (record: object): object => ("error" in record ? record : { ...record, freeableBytes });
  session.out.result(Array.isArray(done) ? done.map(withFreeable) : withFreeable(done), [
    ...lines,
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

async function savePolicy(session: Session, flags: PruneFlags): Promise<void> {
  const { keepLast, keepWithin, keepHourly, keepDaily, maxBytes, yes } = flags;
  const workspace = await session.workspace();
  // New rules must not widen a policy, such as the hooks', to snapshots that it was never meant for.
  const labels = flags.label ?? (await workspace.info()).retention?.labels;
  const retention = { keepLast, keepWithin, keepHourly, keepDaily, maxBytes, labels };
  await session.confirm(yes, () => `From now on, ${describeRetention(retention)}, and remove the rest?`);
  await workspace.update({ retention }, session.call).catch((error: VarveError) => {
    // The usual hint offers --keep-none, which cannot be saved.
    throw withHint(
      error,
      error.details?.reason === "keeps-nothing" ? "Pass a rule such as --keep-last 10." : undefined,
    );
  });
  await applyPolicy(session, flags);
}

async function applyPolicy(session: Session, { all }: PruneFlags): Promise<void> {
  const info = all ? undefined : await (await session.workspace()).info();
  if (info?.retention === null)
    throw new UsageError("The workspace has no retention policy.", '"varve prune --keep-last 10 --save" sets one.');
  const result = await (await session.store()).applyRetention({ ...session.call, workspace: info?.id });
  session.out.result(result, [
    ...(info?.retention ? [`Retention: ${describeRetention(info.retention)}.`] : []),
    `Removed ${counted(result.removed.length, "snapshot")}, and freed ${bytes(result.freedBytes)}.`,
  ]);
  for (const { message } of result.problems) session.out.warn(escaped(message));
}

async function prune(session: Session, flags: PruneFlags): Promise<void> {
  if (flags.save) return savePolicy(session, flags);
  if (flags.retention) return applyPolicy(session, flags);
  const { keepLast, keepWithin, keepHourly, keepDaily, maxBytes, keepNone, includeNamed, dryRun = false } = flags;
  const store = await session.store();
  const workspace =
    flags.takenBy ?? (flags.all || flags.destroyed ? undefined : (await session.workspaceIfAny())?.name);
  const rules = { keepLast, keepWithin, keepHourly, keepDaily, maxBytes, keepNone, includeNamed };
  const policy = { ...session.call, ...rules, workspace, labels: flags.label, destroyed: flags.destroyed };
  const describe = ({ removed, kept }: PruneResult): string =>
    `${number(removed.length)} of ${counted(removed.length + kept.length, "snapshot")} ` +
    (workspace === undefined
      ? flags.destroyed
        ? "of destroyed workspaces"
        : "in the whole store"
      : `that ${quoted(workspace)} took`);
  await session.confirm(flags.yes || dryRun, async () => {
    const plan = await store.prune({ ...policy, dryRun: true });
    return plan.removed.length > 0 ? `Remove ${describe(plan)}? (--dry-run lists them.)` : undefined;
  });
  const result = await store.prune({ ...policy, dryRun });
  if (result.overBudget) {
    const { keptBytes, maxBytes } = result.overBudget;
    session.out.warn(
      `The budget of ${bytes(maxBytes)} cannot be met: the snapshots that must stay take ${bytes(keptBytes)}.`,
    );
  }
  if (session.out.wantsJson) return session.out.json(result);
  session.out.result(result, [
    ...verdicts(result),
    `${dryRun ? "Would remove" : "Removed"} ${describe(result)}.`,
    ...freesLine(dryRun ? result.freeableBytes : await nextGcFrees(session, store), dryRun),
  ]);
}

export function addRemove(program: Command, session: Session): void {
  define(
    program,
    "rm <refs...>",
    `remove snapshots
    Other snapshots and workspace files stay the same: a removed snapshot's changes are merged into its child.`,
    {
      "rm try-1 try-2": "",
      "rm base --reparent": "even if it has several children",
      "rm try-2 -r -n": "preview removing a whole branch",
    },
  )
    .addOption(
      new Option("--reparent", "if several snapshots or workspaces depend on it, merge it into each").conflicts(
        "recursive",
      ),
    )
    .option("-r, --recursive", "remove its descendants too")
    .option("-n, --dry-run", DRY_RUN)
    .addOption(yesOption())
    .action((refs: string[], flags: RemoveFlags) => rm(session, refs, flags));

  define(
    program,
    "prune",
    `remove old snapshots according to a retention policy
    A snapshot stays if any rule keeps it, or if it is named, active or in use.
    Inside a workspace, considers only that workspace's snapshots. Elsewhere, considers the whole store.`,
    {
      "prune --keep-last 10 --keep-daily 7": "",
      "prune --keep-within 2w --dry-run": "show what would be removed, and why the rest is kept",
      "prune --all --max-bytes 10GB --yes": "fit the whole store in a budget",
      "prune --destroyed --keep-none": "the snapshots of destroyed forks",
      "prune --keep-last 50 --save": "and keep doing so after each snapshot",
    },
  )
    .option("--keep-last <n>", "keep the newest N snapshots of each workspace", count)
    .option("--keep-within <age>", "keep snapshots no older than this", age)
    .option(
      "--keep-hourly <n>",
      "keep one snapshot per hour, the newest, for the last N hours that have any",
      count,
    )
    .option(
      "--keep-daily <n>",
      "keep one snapshot per day (UTC), the newest, for the last N days that have any",
      count,
    )
    .option(
      "--max-bytes <size>",
      "then remove the oldest until the rest fit, except those kept by --keep-last",
      size,
    )
    .option("--keep-none", "keep only snapshots that are named, active or in use")
    .option("--include-named", "allow named snapshots to be removed too")
    .addOption(labelOption("consider only snapshots with this label"))
    .option("--taken-by <workspace>", "consider only snapshots that this workspace took")
    .addOption(new Option("-a, --all", "consider the whole store").conflicts("takenBy"))
    .option("--destroyed", "consider only snapshots of destroyed workspaces")
    .addOption(
      new Option("--save", "store the rules in the workspace's retention policy, which keeps its labels").conflicts(
        [...ONE_OFF, "all"],
      ),
    )
    .addOption(
      new Option("--retention", "apply the stored retention policy now, and run gc").conflicts([
        ...ONE_OFF,
        ...RULES,
        "save",
      ]),
    )
    .option("-n, --dry-run", DRY_RUN)
    .addOption(yesOption())
    .action((flags: PruneFlags) => prune(session, flags));
}
