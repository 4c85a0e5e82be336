/** The shape of a forest, as `varve tree` and the inspector draw it. */
import type { TreeNode } from "../index.js";

interface Branch {
  node: TreeNode;
  children: Branch[];
  /** How many snapshots it holds. */
  weight: number;
}

export interface GraphRow {
  node: TreeNode;
  /** The lines to the left of its bullet. */
  lines: string;
  isRoot: boolean;
}

/** The rows of each tree of the forest. */
export function splitTrees(nodes: readonly TreeNode[]): TreeNode[][] {
  const trees: TreeNode[][] = [];
  for (const node of nodes) {
    if (node.depth === 0) trees.push([]);
    trees.at(-1)?.push(node);
  }
  return trees;
}

/** The forest of the shown snapshots, each under its nearest shown ancestor. */
function growForest(nodes: readonly TreeNode[], isShown: (node: TreeNode) => boolean): Branch[] {
  const roots: Branch[] = [];
  const nearest = new Map<string | null, Branch | undefined>();
  const links: [Branch, Branch | undefined][] = [];
  for (const node of nodes) {
    const parent = nearest.get(node.parent);
    const branch = isShown(node) ? { node, children: [], weight: 1 } : undefined;
    nearest.set(node.id, branch ?? parent);
    if (!branch) continue;
    (parent?.children ?? roots).push(branch);
    links.push([branch, parent]);
  }
  for (const [branch, parent] of links.reverse()) if (parent) parent.weight += branch.weight;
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
    for (const child of at.children) if (child.weight >= (trunk?.weight ?? 0)) trunk = child;
    for (const child of at.children) if (child !== trunk) yield* drawBranch(child, `${rest}├─`, `${rest}│ `);
    at = trunk;
  }
}

export function drawForest(nodes: readonly TreeNode[], isShown: (node: TreeNode) => boolean): GraphRow[] {
  return growForest(nodes, isShown).flatMap((root) => [...drawBranch(root, "", "")]);
}
