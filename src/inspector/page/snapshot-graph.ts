import { createContext } from "preact";
import { escaped, shortId } from "../../display/text.js";
import type { TreeNode } from "../../index.js";
import type { About } from "../protocol.js";

const HUES = [215, 60, 150, 305, 25, 255, 105, 350];

/** The snapshots of the open store or image. */
export class SnapshotGraph {
  readonly nodes: readonly TreeNode[];
  readonly about: About;
  readonly #indexes: Map<string, number>;

  constructor(nodes: readonly TreeNode[], about: About) {
    this.nodes = nodes;
    this.about = about;
    this.#indexes = new Map(nodes.map(({ id }, index) => [id, index]));
  }

  get(id: string | null): TreeNode | undefined {
    return this.nodes[this.#indexes.get(id ?? "") ?? -1];
  }

  /**
   * The snapshots that a ref in a link matches, by id, template, name or id prefix. An empty ref means the newest.
   */
  matching(ref: string): TreeNode[] {
    if (ref === "")
      return this.nodes.toSorted((a, b) => Date.parse(a.createdAt) - Date.parse(b.createdAt)).slice(-1);
    const exact = this.get(ref);
    if (exact) return [exact];
    const tests: ((node: TreeNode) => boolean)[] = [
      ({ templates }) => templates.includes(ref),
      ({ name }) => name === ref,
      ({ id }) => ref.length >= 4 && id.startsWith(ref),
    ];
    return tests.map((test) => this.nodes.filter(test)).find((found) => found.length > 0) ?? [];
  }

  /** A snapshot has the same colour everywhere on the page, and its neighbours have different colours. */
  tint(id: string): Record<string, number> {
    return hueStyle(this.#indexes.get(id) ?? 0);
  }
}

export function hueStyle(index: number): Record<string, number> {
  return { "--hue": HUES[index % HUES.length] as number };
}

export function titleOf({ id, name }: TreeNode): string {
  return name === null ? shortId(id) : escaped(name);
}

export const GraphContext = createContext(undefined as unknown as SnapshotGraph);
