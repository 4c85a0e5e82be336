/** apply: merges a snapshot's changes into the workspace. */
import { type Command, Option } from "commander";
import { counted, mention, shown } from "../../display/text.js";
import { type ApplyConflict, type ApplyOptions, type Snapshot, VarveError } from "../../index.js";
import { define, rescanOption } from "../define.js";
import { CliError, UsageError } from "../failure.js";
import { FORCE, reportRestore, UNDO_HINT } from "../restoring.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";

type ApplyFlags = Pick<ApplyOptions, "dryRun" | "force" | "rescan" | "onConflict"> & {
  base?: string;
  emptyBase?: boolean;
};

const REASONS: Record<ApplyConflict["reason"], string> = {
  binary: "both changed this binary file",
  "both-added": "both added it, with different lines",
  content: "both changed the same lines",
  "deleted-by-them": "changed here, deleted in the snapshot",
  "deleted-by-us": "deleted here, changed in the snapshot",
  excluded: "the snapshot's version collides with a path that is excluded here",
  mode: "both changed its mode",
  owner: "both changed its owner",
  renamed: "renamed",
  target: "both changed what it points to",
  "too-large": "both changed it, and the file or the change is too large to merge",
  type: "both changed it, to different types of file",
  xattrs: "both changed the same xattr",
};

const APPLIED_HINT =
  "These changes were already applied. To apply them again, name an earlier snapshot with --base.";

const RESOLUTIONS = { markers: "marked in the file", ours: "took ours", theirs: "took theirs" };

function conflictLine({ path, reason, renamedTo, resolution }: ApplyConflict): string {
  const fate = (to: string | null): string => (to === null ? "deleted" : `renamed to ${shown(to)}`);
  const why = renamedTo
    ? `${fate(renamedTo.ours)} here, ${fate(renamedTo.theirs)} in the snapshot`
    : REASONS[reason];
  const outcome =
    renamedTo && resolution === "markers" ? "kept the renamed" : resolution && RESOLUTIONS[resolution];
  return `C ${shown(path)}  (${why}${outcome ? `; ${outcome}` : ""})`;
}

/** Rewrites the library's errors for the command line: it lists every conflict, and the hints name the flags. */
function explained(session: Session, snapshot: Snapshot, error: unknown): unknown {
  if (!(error instanceof VarveError)) return error;
  const { code, message, details } = error;
  if (details.reason === "needs-base") {
    const hint =
      "Use --base REF to apply the changes since REF, or --empty-base to apply every file. " +
      "Check with --dry-run first: a base that is too old brings back what you have removed since.";
    return new CliError(code, message, { details, hint });
  }
  if (code !== "APPLY_CONFLICT") return error;
  const conflicts = details.conflicts as ApplyConflict[];
  if (!session.out.wantsJson) for (const conflict of conflicts) session.out.note(conflictLine(conflict));
  const count = counted(new Set(conflicts.map(({ path }) => path)).size, "path");
  return new CliError(code, `${mention(snapshot)} conflicts with the workspace in ${count}. Nothing was changed.`, {
    details,
    hint: "Use --on-conflict markers to write both sides into the files, or ours or theirs to keep one side.",
  });
}

async function apply(session: Session, operands: string[], flags: ApplyFlags): Promise<void> {
  const [[ref, ...before], after] = session.splitOperands(operands);
  if (ref === undefined) throw new UsageError("Name the snapshot to apply.", '"varve tree" lists the snapshots.');
  const typed = [...before, ...after];
  // A script whose list of paths is empty must not apply everything.
  if (typed.length === 0 && session.argv.at(-1) === "--") throw new UsageError('No path follows "--".');

  const workspace = await session.workspace();
  const source = await session.source();
  const snapshot = await source.lookup(ref);
  const base = flags.base === undefined ? undefined : (await source.lookup(flags.base)).id;
  const paths =
    typed.length > 0 ? await session.paths(typed, { snapshots: [snapshot.id, base], live: true }) : undefined;
  const { dryRun, force, rescan, onConflict } = flags;
  const options = {
    ...session.call,
    dryRun,
    force,
    rescan,
    onConflict,
    paths,
    base: flags.emptyBase ? null : base,
  };
  const result = await workspace.apply(snapshot.id, options).catch((error) => {
    throw explained(session, snapshot, error);
  });
  const what = `${paths ? `${counted(paths.length, "path")} of ` : ""}${mention(snapshot)}`;
  const headline = `${dryRun ? "Would apply" : "Applied"} ${what}`;
  reportRestore(
    session,
    result,
    headline,
    ...result.conflicts.map(conflictLine),
    result.base === snapshot.id && result.changes.length === 0 && base === undefined && style.dim(APPLIED_HINT),
    result.undoPoint && style.dim(UNDO_HINT),
  );
  if (!dryRun && onConflict === "markers" && result.conflicts.length > 0)
    session.out.warn(`${counted(result.conflicts.length, "conflict")} left for you to resolve.`);
}

export function addApply(program: Command, session: Session): void {
  define(
    program,
    "apply [operands...]",
    `merge a snapshot's changes into the workspace
    Applies the changes since the common ancestor.
    Unsaved changes are kept, and the active snapshot stays the same.`,
    {
      "apply try-1": "merge a fork's work",
      "apply try-1 -- src": "only this directory",
      "apply try-1 --on-conflict markers": "leave conflicts in the files, as git does",
      "apply try-3 --base try-2": "only what changed between these two",
    },
  )
    .usage("[options] <ref> [-- <path>...]")
    .option("--base <ref>", "apply what changed since this snapshot (default: the common ancestor)")
    .addOption(new Option("--empty-base", "apply every file in the snapshot, as if newly added").conflicts("base"))
    .addOption(
      new Option(
        "--on-conflict <action>",
        "how to resolve conflicts; ours is the workspace, theirs is the snapshot",
      )
        .choices(["fail", "markers", "ours", "theirs"])
        .default("fail"),
    )
    .option("-n, --dry-run", "show what would change")
    .option("--force", FORCE)
    .addOption(rescanOption())
    .action((operands: string[], flags: ApplyFlags) => apply(session, operands, flags));
}
