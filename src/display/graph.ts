/** Lays out the snapshot graph for `varve tree` and the inspector. */
import type { TreeNode } from "../index.js";

interface Branch {
  node: TreeNode;
  children: Branch[];
  /** The number of snapshots in this subtree. */
  size: number;
}

export interface GraphRow {
  node: TreeNode;
  /** The graph lines to the left of the snapshot's bullet. */
  lines: string;
  isRoot: boolean;
}

/** Splits the nodes into one list for each root snapshot. */
export function splitTrees(nodes: readonly TreeNode[]): TreeNode[][] {
  const trees: TreeNode[][] = [];
  for (const node of nodes) {
    if (node.depth === 0) trees.push([]);
    trees.at(-1)?.push(node);
  }
  return trees;
}

/** Builds the graph of the shown snapshots, each under its nearest shown ancestor. */
function buildGraph(nodes: readonly TreeNode[], isShown: (node: TreeNode) => boolean): Branch[] {
  const roots: Branch[] = [];
  const nearest = new Map<string | null, Branch | undefined>();
  const links: [Branch, Branch | undefined][] = [];
  for (const node of nodes) {
    const parent = nearest.get(node.parent);
    const branch = isShown(node) ? { node, children: [], size: 1 } : undefined;
    nearest.set(node.id, branch ?? parent);
    if (!branch) continue;
    (parent?.children ?? roots).push(branch);
    links.push([branch, parent]);
  }
  for (const [branch, parent] of links.reverse()) if (parent) parent.size += branch.size;
  return roots;
}

/**
 * Time runs downwards. A snapshot's largest branch stays in its column, and the others turn off before it:
 *
 *     ○ base
 *     ├─○ try-1
 *     │ ○ try-1-fixed
 *     ○ try-2
 *
 * Each step to the right at least halves what is left, so a million snapshots need at most 20 of them.
 */
function* drawBranch(start: Branch, first: string, rest: string): Generator<GraphRow> {
  for (let at: Branch | undefined = start; at; ) {
    yield { node: at.node, lines: at === start ? first : rest, isRoot: at === start && first === "" };
    let trunk: Branch | undefined;
    for (const child of at.children) if (child.size >= (trunk?.size ?? 0)) trunk = child;
    for (const child of at.children) if (child !== trunk) yield* drawBranch(child, `${rest}├─`, `${rest}│ `);
    at = trunk;
  }
}

export function drawGraph(nodes: readonly TreeNode[], isShown: (node: TreeNode) => boolean): GraphRow[] {
  return buildGraph(nodes, isShown).flatMap((root) => [...drawBranch(root, "", "")]);
}
