import type { Command } from "commander";
import { type Area, bytesToText, type Change } from "../../index.js";
import { define, imageOption, remoteOption } from "../define.js";
import type { FileDiff, ReadFile } from "../diff/compare.js";
import { changeLines, Tally } from "../diff/listing.js";
import { UsageError } from "../failure.js";
import type { Session } from "../session.js";

interface DiffFlags {
  stat?: boolean;
  patch?: boolean;
  layer?: boolean;
  state?: boolean;
  image?: string;
  remote?: string;
}

/** A snapshot's id, null for the empty state, or the directory that holds the live files. */
type Side = string | null | { live: string };

interface Comparison {
  old: Side;
  fresh: Side;
  area: Area;
  changes: AsyncIterable<Change>;
}

async function choose(
  session: Session,
  operands: string[],
  { layer, state, image, remote }: DiffFlags,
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
  const paths = typed.length > 0 ? typed.map((path) => source.path(path, area)) : undefined;
  const options = { ...session.call, area, paths } as const;
  const [a, b] = await Promise.all((layer && refs.length === 0 ? ["@"] : refs).map(source.lookup));
  if (a && (b || layer)) {
    const [old, fresh] = b ? [a.id, b.id] : [a.parent, a.id];
    return { old, fresh, area, changes: source.snapshots.diff(old, fresh, options) };
  }
  const workspace = await session.workspace();
  const old = a?.id ?? (await workspace.info()).active;
  const fresh = { live: state ? workspace.statePath : workspace.path };
  return { old, fresh, area, changes: workspace.changes({ ...options, since: old }) };
}

/** Each change with its lines. Closing the session closes the views. */
async function* compared(session: Session, comparison: Comparison): AsyncGenerator<[Change, FileDiff[]]> {
  const { compare, MAX_TEXT_BYTES } = await import("../diff/compare.js");
  const { readLiveFile } = await import("../diff/live-files.js");
  const { snapshots } = await session.source();
  const readerOf = async (side: Side): Promise<ReadFile> => {
    if (side === null) return async () => Buffer.alloc(0);
    if (typeof side === "object") return (path) => readLiveFile(side.live, path, MAX_TEXT_BYTES);
    const view = await snapshots.view(side);
    return (path) => (comparison.area === "state" ? view.state : view).readFile(path);
  };
  const [readOld, readNew] = [await readerOf(comparison.old), await readerOf(comparison.fresh)];
  for await (const change of comparison.changes) yield [change, await compare(change, readOld, readNew)];
}

async function diff(session: Session, operands: string[], flags: DiffFlags): Promise<void> {
  const { out } = session;
  const comparison = await choose(session, operands, flags);
  if (!flags.stat && !flags.patch) {
    const { changes } = comparison;
    return out.wantsJson ? out.jsonArray(changes) : out.lines(changeLines(changes, new Tally(), false));
  }
  const { countLines, statLines } = await import("../diff/stat.js");
  const { exactPatch, readablePatch } = await import("../diff/patch.js");
  const patchOf = (files: FileDiff[]): Buffer => Buffer.concat(files.map(exactPatch));
  async function* records(): AsyncGenerator<object> {
    for await (const [change, files] of compared(session, comparison))
      yield flags.stat
        ? { ...change, lines: countLines(files) }
        : { ...change, patch: bytesToText(patchOf(files)) };
  }
  if (out.wantsJson) return out.jsonArray(records());
  if (flags.stat) return out.lines(statLines(compared(session, comparison)));
  await out.stream(compared(session, comparison), ([, files]) =>
    process.stdout.isTTY ? files.map(readablePatch).join("") : patchOf(files),
  );
}

export function addDiff(program: Command, session: Session): void {
  const command = define(
    program,
    "diff [operands...]",
    `compare two snapshots, or one with the live files
    Without B it compares A with the files as they are now, and A defaults to the active snapshot.`,
    {
      "diff after-setup try-1": "the paths that differ",
      "diff after-setup --stat": "from there to the live files",
      "diff -p -- src": "the unsaved changes below src",
      "diff --layer try-1 --patch > try-1.patch": "for git apply",
    },
  ).usage("[options] [A [B]] [-- <path>...]");
  command
    .addOption(command.createOption("--stat", "count the lines that each file gains and loses").conflicts("patch"))
    .option("-p, --patch", "print a patch in git's format")
    .option("--layer", "compare A's parent with A")
    .option("--state", "compare the state directory instead of the files")
    .addOption(imageOption())
    .addOption(remoteOption())
    .action((operands: string[], flags: DiffFlags) => diff(session, operands, flags));
}
