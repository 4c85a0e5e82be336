/** The snapshot graph, with the same layout as `varve tree`. */
import type { VNode } from "preact";
import { useContext, useMemo, useState } from "preact/hooks";
import { stepOf, stepTitle } from "../../../display/conversation.js";
import { drawGraph, type GraphRow } from "../../../display/graph.js";
import { bytes, escaped, localTime, quoted } from "../../../display/text.js";
import type { TreeNode } from "../../../index.js";
import { Badges, Counts } from "../parts/badges.js";
import { SearchBox } from "../parts/controls.js";
import { List } from "../parts/list.js";
import { Notice } from "../parts/notices.js";
import { GraphContext, titleOf } from "../snapshot-graph.js";

const ROW = 52;
const LANE = 16;
/** The vertical position of a snapshot's dot in its row, level with its name. */
const DOT = 17;

const laneOf = ({ lines }: GraphRow): number => lines.length / 2;
const turnsOff = ({ lines }: GraphRow): boolean => lines.endsWith("─");
const middleOf = (lane: number): number => LANE * (lane + 0.5);

function Graph({ row, next }: { row: GraphRow; next: GraphRow | undefined }): VNode {
  const lane = laneOf(row);
  const x = middleOf(lane);
  const hasChild = next && !next.isRoot && laneOf(next) - Number(turnsOff(next)) === lane;
  const strokes = [
    ...Array.from({ length: lane }, (_, passing) => `M${middleOf(passing)} 0V${ROW}`),
    turnsOff(row) ? `M${x - LANE} 0q0 ${DOT} ${LANE} ${DOT}` : row.isRoot ? "" : `M${x} 0V${DOT}`,
    hasChild ? `M${x} ${DOT}V${ROW}` : "",
  ];
  return (
    <svg class="graph" width={LANE * (lane + 1)} height={ROW} aria-hidden="true">
      <path d={strokes.join("")} />
      <circle cx={x} cy={DOT} r={5} style={useContext(GraphContext).tint(row.node.id)} />
    </svg>
  );
}

/** With these as titles, the list reads as the conversation with a coding agent: each prompt, and then its steps. */
function stepText(node: TreeNode): string | undefined {
  const title = stepTitle(node);
  if (title === undefined) return undefined;
  return stepOf(node) === "prompt" && node.description ? quoted(node.description) : `↳ ${escaped(title)}`;
}

function wordsOf(node: TreeNode): string {
  const labels = Object.entries(node.labels).map(([key, value]) => `${key}=${value}`);
  const badges = [...node.activeIn, ...node.defaultIn, ...node.templates];
  return [node.id, node.name, node.description, ...labels, ...badges].join("\n").toLowerCase();
}

interface SnapshotListProps {
  selected: string | undefined;
  /** Set for the sidebar list, whose selection follows the cursor. */
  isMain?: boolean;
  onPick(node: TreeNode, how: "assign" | "replace"): void;
}

export function SnapshotList({ selected, isMain, onPick }: SnapshotListProps): VNode {
  const { nodes } = useContext(GraphContext);
  const [filter, setFilter] = useState("");
  const rows = useMemo(() => {
    const wanted = filter.trim().toLowerCase();
    return drawGraph(nodes, (node) => wanted === "" || wordsOf(node).includes(wanted));
  }, [nodes, filter]);
  const row = (each: GraphRow, index: number): VNode => {
    const { node } = each;
    const step = stepText(node);
    return (
      <>
        <Graph row={each} next={rows[index + 1]} />
        <div class="snapshot-row">
          <div>
            <span class="named">
              <span class={node.name === null && !step ? "name mono" : "name"} title={step}>
                {node.name === null && step ? step : titleOf(node)}
              </span>
              <Badges node={node} isBrief />
            </span>
            <Counts {...node.stats} />
          </div>
          <div class="muted">
            <time>{localTime(node.createdAt)}</time>
            <span>{step ? escaped(node.labels.agent ?? "") : bytes(node.stats.bytes + node.stats.stateBytes)}</span>
          </div>
        </div>
      </>
    );
  };
  return (
    <div class="snapshots">
      <SearchBox label="Filter by name, id or label" shortcut="f" value={filter} onChange={setFilter} />
      <List
        label="Snapshots"
        shortcut="s"
        items={rows}
        identity={filter}
        rowHeight={ROW}
        row={row}
        selected={rows.findIndex(({ node }) => node.id === selected)}
        onOpen={({ node }) => onPick(node, "assign")}
        onMove={isMain ? ({ node }) => onPick(node, "replace") : undefined}
      >
        {nodes.length > 0 && <Notice icon="search" title="No snapshot matches" />}
      </List>
    </div>
  );
}
