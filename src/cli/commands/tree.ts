import type { Command } from "commander";
import { drawGraph, type GraphRow, splitTrees } from "../../display/graph.js";
import { bytes, counted, localTime, number, shown } from "../../display/text.js";
import type { Pairs, TreeNode, WorkspaceInfo } from "../../index.js";
import { time } from "../arguments.js";
import { define, imageOption, remoteOption } from "../define.js";
import { layerCounts, snapshotNotes, snapshotTitle } from "../describe.js";
import type { Session } from "../session.js";
import { labelOption } from "../settings.js";
import { style } from "../terminal/style.js";
import { table } from "../terminal/table.js";

const MAX_NAMES = 3;

interface TreeFlags {
  all?: boolean;
  remote?: string;
  label?: Pairs;
  takenBy?: string;
  since?: Date;
  until?: Date;
  destroyed?: boolean;
}

function isRelated({ id, workspace }: TreeNode, here: WorkspaceInfo): boolean {
  return workspace === here.id || id === here.active || id === here.origin || id === here.default;
}

function names(all: string[]): string {
  const more = all.length > MAX_NAMES ? ` and ${number(all.length - MAX_NAMES)} more` : "";
  return all.slice(0, MAX_NAMES).map(shown).join(", ") + more;
}

/** "[active]" for this workspace, "[active in worker]" for others. */
function selection(word: string, workspaces: string[], here: string | undefined): string[] {
  const others = workspaces.filter((name) => name !== here);
  return [
    others.length < workspaces.length ? style.bold(style.green(`[${word}]`)) : "",
    others.length > 0 ? style.green(`[${word} in ${names(others)}]`) : "",
  ];
}

/** `pin` is the word for a name that points at a snapshot: "template" in a store, and "tag" on a remote. */
function notes(node: TreeNode, here: string | undefined, pin: string): string {
  const parts = [
    ...selection("active", node.activeIn, here),
    ...selection("default", node.defaultIn, here),
    node.templates.length > 0 ? style.cyan(`[${pin} ${names(node.templates)}]`) : "",
    snapshotNotes(node),
  ];
  return parts.filter(Boolean).join(" ");
}

function cells({ node, lines }: GraphRow, here: string | undefined, pin: string): string[] {
  const isActive = here === undefined ? node.activeIn.length > 0 : node.activeIn.includes(here);
  const title = isActive ? style.bold(style.green(`● ${snapshotTitle(node, String)}`)) : `○ ${snapshotTitle(node)}`;
  return [
    lines + title,
    style.dim(localTime(node.createdAt)),
    bytes(node.stats.bytes + node.stats.stateBytes),
    layerCounts(node.stats),
    notes(node, here, pin),
  ];
}

async function tree(session: Session, flags: TreeFlags): Promise<void> {
  const { all, label: labels, takenBy, since, until, destroyed } = flags;
  const { out } = session;
  const { snapshots, workspace } = await session.source();
  const here = await workspace?.info();
  const graph = await snapshots.tree();
  const isNarrowed = here && !all && takenBy === undefined && !destroyed;
  const related = isNarrowed
    ? splitTrees(graph)
        .filter((nodes) => nodes.some((node) => isRelated(node, here)))
        .flat()
    : graph;
  const filter = { labels, workspace: takenBy, since, until, destroyed };
  const isFiltered = Object.values(filter).some((value) => value !== undefined);
  const matching = isFiltered ? new Set((await snapshots.list(filter)).map(({ id }) => id)) : undefined;
  const isShown = ({ id }: TreeNode): boolean => matching?.has(id) ?? true;
  if (out.wantsJson) return out.jsonArray(related.filter(isShown));

  const pin = flags.remote === undefined ? "template" : "tag";
  const rows = drawGraph(related, isShown).flatMap((row, index) =>
    row.isRoot && index > 0 ? [[], cells(row, here?.name, pin)] : [cells(row, here?.name, pin)],
  );
  await out.lines(table(rows, [2]));
  if (rows.length === 0)
    out.line(
      isFiltered
        ? "No snapshot matches."
        : `No snapshots yet. ${flags.remote ? '"varve push" sends' : '"varve snapshot" takes'} one.`,
    );
  const hidden = graph.length - related.length;
  if (hidden > 0) out.line(style.dim(`\n--all adds ${counted(hidden, "snapshot")} of unrelated workspaces.`));
}

export function addTree(program: Command, session: Session): void {
  define(
    program,
    "tree",
    `show the snapshots as a graph, oldest first
    Each line has a snapshot's id, name, time and size,
    and how many paths it adds (+), modifies (~) and deletes (-).
    Inside a workspace, shows only the history that is connected to that workspace.`,
    {
      tree: "",
      "tree --since 7d -l run=42": "from the last week, with this label",
      "tree --all": "the whole store",
    },
  )
    .option("-a, --all", "also show the snapshots of unrelated workspaces")
    .addOption(labelOption("only snapshots with this label"))
    .option("--taken-by <workspace>", "only snapshots that this workspace took")
    .option("--destroyed", "only snapshots of destroyed workspaces")
    .option("--since <time>", "only snapshots taken since this date or age, such as 2026-03-01 or 7d", time)
    .option("--until <time>", "only snapshots taken before this date or age", time)
    .addOption(imageOption())
    .addOption(remoteOption())
    .action((flags: TreeFlags) => tree(session, flags));
}
