import { createContext } from "preact";
import { escaped, shortId } from "../../display/text.js";
import type { TreeNode } from "../../index.js";
import type { About } from "../protocol.js";

const HUES = [215, 60, 150, 305, 25, 255, 105, 350];

/** The snapshots of what is open. */
export class Forest {
  readonly nodes: readonly TreeNode[];
  readonly about: About;
  readonly #places: Map<string, number>;

  constructor(nodes: readonly TreeNode[], about: About) {
    this.nodes = nodes;
    this.about = about;
    this.#places = new Map(nodes.map(({ id }, place) => [id, place]));
  }

  get(id: string | null): TreeNode | undefined {
    return this.nodes[this.#places.get(id ?? "") ?? -1];
  }

  /** What a ref in a link may mean: by id, template, name or the start of an id. No ref means the newest. */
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

  /** A layer has one colour wherever it is named, and its neighbours have others. */
  tint(id: string): Record<string, number> {
    return hueStyle(this.#places.get(id) ?? 0);
  }
}

export function hueStyle(index: number): Record<string, number> {
  return { "--hue": HUES[index % HUES.length] as number };
}

export function titleOf({ id, name }: TreeNode): string {
  return name === null ? shortId(id) : escaped(name);
}

export const ForestContext = createContext(undefined as unknown as Forest);
