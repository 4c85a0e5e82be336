import type { Command } from "commander";
import { define } from "../define.js";
import { between, type Comparison, type FormatFlags, printComparison, withFormatFlags } from "../diff/print.js";
import { UsageError } from "../failure.js";
import type { Session } from "../session.js";

interface DiffFlags extends FormatFlags {
  layer?: boolean;
  exitCode?: boolean;
}

async function choose(
  session: Session,
  operands: string[],
  { layer, state, exclude, image, remote }: DiffFlags,
): Promise<Comparison> {
  const [refs, typed] = session.splitOperands(operands);
  if (refs.length > 2) throw new UsageError('diff takes at most two snapshots. Put paths after "--".');
  if (layer && refs.length > 1) throw new UsageError("--layer takes one snapshot.");
  if ((image ?? remote) !== undefined && refs.length < (layer ? 1 : 2))
    throw new UsageError(
      `${image ? "An image" : "A remote"} has no live files. Name two snapshots, or one with --layer.`,
    );
  const source = await session.source();
  const area = state ? "state" : "files";
  const options = { ...session.call, area, exclude } as const;
  const [a, b] = await Promise.all((layer && refs.length === 0 ? ["@"] : refs).map(source.lookup));
  if (a && (b || layer)) {
    const [old, fresh] = b ? [a.id, b.id] : [a.parent, a.id];
    const selected = await session.select(typed, { snapshots: [fresh, old], area });
    return between(source.snapshots, old, fresh, { ...options, ...selected });
  }
  const workspace = await session.workspace();
  const since = a?.id ?? (await workspace.info()).active;
  const live = { ...options, ...(await session.select(typed, { snapshots: [since], live: true, area })), since };
  return {
    changes: (more) => workspace.changes({ ...live, ...more }),
    patch: (more) => workspace.patch({ ...live, ...more }),
  };
}

async function isEmpty(items: AsyncIterable<unknown>): Promise<boolean> {
  for await (const _item of items) return false;
  return true;
}

async function diff(session: Session, operands: string[], flags: DiffFlags): Promise<void> {
  const { out } = session;
  // As in git, --quiet only reports whether anything differs. As in diff(1), a failure then exits with 2.
  const isQuestion = flags.exitCode || out.isQuiet;
  if (isQuestion) session.failureCode = 2;
  const comparison = await choose(session, operands, flags);
  // Set the code before printing, since the reader may close the pipe after the first difference.
  if (isQuestion) process.exitCode = 1;
  const differs =
    out.isQuiet && !out.wantsJson
      ? !(await isEmpty(flags.patch ? comparison.patch({ binary: false }) : comparison.changes()))
      : await printComparison(out, comparison, flags);
  if (!differs) process.exitCode = 0;
}

export function addDiff(program: Command, session: Session): void {
  const command = define(
    program,
    "diff [operands...]",
    `show changes between two snapshots, or since a snapshot
    Without B, compares A with the current files. A defaults to the active snapshot.`,
    {
      "diff after-setup try-1": "the paths that differ",
      "diff after-setup --stat": "from that snapshot to the current files",
      "diff -p -- src": "the unsaved changes below src",
      "diff -x '*.lock' --exit-code -- '*.json'": "whether any such file has changed",
      "diff --layer try-1 --patch > try-1.patch": "for git apply",
    },
  ).usage("[options] [A [B]] [-- <path>...]");
  withFormatFlags(command)
    .option("--layer", "compare A with its parent")
    .option("--exit-code", "exit with 1 if anything differs, and with 2 on error (implied by --quiet)")
    .action((operands: string[], flags: DiffFlags) => diff(session, operands, flags));
}
