/**
 * Matches paths against gitignore patterns, one name at a time.
 *
 * The patterns form a trie of their segments. Each directory has the set of nodes that its path leads to, so a name
 * costs the same at any depth, and nothing for the patterns of other directories. The packages on npm try a regular
 * expression for each pattern on the whole path, which takes one more power of the depth for each `**`.
 */

import { VarveError } from "../../errors.js";
import {
  mentionPath,
  type Name,
  nameOf,
  namesOf,
  type Path,
  parentOf,
  ROOT,
  toText,
} from "../../layers/encoding/paths.js";
import { type CharacterClass, type Piece, parsePattern, type Segment, segmentsOf } from "./pattern.js";

const MAX_NODES = 250_000;
/**
 * The limit for one name. Comparing a character is one step, and a thousand ordinary patterns take about 12,000.
 */
const MAX_STEPS = 100_000;
const GLOB_STEPS = 10;
/** This also bounds the memory for a deep path, which keeps a set of nodes for each level. */
const NODE_STEPS = 20;

const STAR: Segment = { text: "*", pieces: [[], []] };
const GLOBSTAR: Segment = { text: "**", pieces: [[], []] };

const isGlobstar = ({ text }: Segment): boolean => /^\*{2,}$/.test(text);

/**
 * Twice a pattern's rank, plus one if it excludes. The greatest value thus belongs to the last pattern that
 * matches.
 */
type Verdict = number;
const NO_VERDICT = 0;

class Node {
  literals: Map<string, Node> | undefined;
  globs: Map<string, Node> | undefined;
  /** The node after a `**`, which is reached without consuming a name. */
  globstar: Node | undefined;
  /** Whether this node follows a `**`. Such a node stays in the set for any name. */
  isGlobstar = false;
  /** The pieces of the glob that leads to this node. */
  pieces: Piece[] | undefined;
  forFiles: Verdict = NO_VERDICT;
  forDirectories: Verdict = NO_VERDICT;
}

interface Level {
  name: Name;
  /** Undefined if the directory is excluded, along with everything below it. */
  nodes: Node[] | undefined;
}

function withGlobstars(nodes: Iterable<Node>): Node[] {
  const all = new Set(nodes);
  for (const { globstar } of all) if (globstar) all.add(globstar);
  return [...all];
}

export class PatternMatcher {
  readonly #root = new Node();
  #nodes = 0;
  #rank = 0;
  /**
   * The root, and each name of the most recently queried directory. This is a cache, since queries come in
   * tree-walk order.
   */
  #levels: Level[] = [];
  #directory: Path | undefined;
  #path: Path = ROOT;
  #steps = 0;

  /**
   * Adds patterns that override earlier ones. With `areFinal`, they also override all patterns that are added
   * later.
   */
  add(lines: readonly string[], areFinal = false): this {
    for (const line of lines) this.#insert(line, ++this.#rank + (areFinal ? 2 ** 28 : 0));
    this.#levels = [{ name: ROOT, nodes: withGlobstars([this.#root]) }];
    this.#directory = undefined;
    return this;
  }

  #insert(line: string, rank: number): void {
    const pattern = parsePattern(line);
    const segments = pattern && segmentsOf(pattern);
    if (!pattern || !segments) return;
    if (!pattern.isAnchored) segments.unshift(GLOBSTAR);
    // At the end, `**` stands for at least one name.
    if (isGlobstar(segments.at(-1) as Segment)) segments.push(STAR);
    const node = segments.reduce((parent, segment) => this.#childOf(parent, segment), this.#root);
    const verdict = 2 * rank + (pattern.isNegated ? 0 : 1);
    node.forDirectories = Math.max(node.forDirectories, verdict);
    if (!pattern.isForDirectories) node.forFiles = Math.max(node.forFiles, verdict);
  }

  #childOf(parent: Node, segment: Segment): Node {
    if (isGlobstar(segment)) {
      if (parent.isGlobstar) return parent;
      parent.globstar ??= this.#newNode();
      parent.globstar.isGlobstar = true;
      return parent.globstar;
    }
    const { text, pieces } = segment;
    const codes = pieces[0] as Piece;
    const isLiteral = pieces.length === 1 && codes.every((code) => typeof code === "number");
    const [kind, key] = isLiteral
      ? (["literals", String.fromCharCode(...(codes as number[]))] as const)
      : (["globs", text] as const);
    parent[kind] ??= new Map();
    const child = parent[kind].get(key) ?? this.#newNode();
    if (!isLiteral) child.pieces = pieces;
    parent[kind].set(key, child);
    return child;
  }

  #newNode(): Node {
    if (++this.#nodes <= MAX_NODES) return new Node();
    const message = `The exclude patterns have more than ${MAX_NODES} names in all. Use fewer or shorter patterns.`;
    throw new VarveError("LIMIT_EXCEEDED", message, { limit: "pattern", max: MAX_NODES });
  }

  excludes(path: Path, isDirectory: boolean): boolean {
    this.#path = path;
    const nodes = this.#enter(parentOf(path));
    return !nodes || isExcluded(this.#follow(nodes, nameOf(path)), isDirectory);
  }

  #enter(directory: Path): Node[] | undefined {
    const levels = this.#levels;
    if (directory !== this.#directory) {
      this.#directory = undefined;
      const names = namesOf(directory);
      let shared = 0;
      while (shared < names.length && levels[shared + 1]?.name === names[shared]) shared++;
      levels.length = shared + 1;
      for (const name of names.slice(shared)) {
        const above = levels.at(-1)?.nodes;
        const nodes = above && this.#follow(above, name);
        levels.push({ name, nodes: nodes && !isExcluded(nodes, true) ? withGlobstars(nodes) : undefined });
      }
      this.#directory = directory;
    }
    return levels.at(-1)?.nodes;
  }

  /** The nodes that a name leads to. */
  #follow(nodes: readonly Node[], bytes: Name): Node[] {
    const name = toText(bytes);
    const next: Node[] = [];
    this.#steps = 0;
    for (const node of nodes) {
      this.#spend(NODE_STEPS);
      if (node.isGlobstar) next.push(node);
      const literal = node.literals?.get(name);
      if (literal) next.push(literal);
      if (!node.globs) continue;
      for (const glob of node.globs.values()) if (this.#matches(glob.pieces as Piece[], name)) next.push(glob);
    }
    return next;
  }

  /**
   * The first and last pieces have fixed positions. Each other piece takes its leftmost match, which needs no
   * backtracking.
   */
  #matches(pieces: readonly Piece[], name: string): boolean {
    this.#spend(GLOB_STEPS);
    const first = pieces[0] as Piece;
    if (pieces.length === 1) return first.length === name.length && this.#fits(first, name, 0);
    const last = pieces[pieces.length - 1] as Piece;
    const end = name.length - last.length;
    let at = first.length;
    if (at > end || !this.#fits(first, name, 0) || !this.#fits(last, name, end)) return false;
    for (let index = 1; index < pieces.length - 1; index++) {
      const piece = pieces[index] as Piece;
      while (at + piece.length <= end && !this.#fits(piece, name, at)) at++;
      at += piece.length;
      if (at > end) return false;
    }
    return true;
  }

  #fits(piece: Piece, name: string, start: number): boolean {
    for (let index = 0; index < piece.length; index++) {
      const wanted = piece[index] as Piece[number];
      const code = name.charCodeAt(start + index);
      this.#spend(typeof wanted === "number" ? 1 : 1 + wanted.ranges.length / 2);
      if (typeof wanted === "number" ? wanted !== code : !isIn(wanted, code)) return false;
    }
    return true;
  }

  #spend(steps: number): void {
    this.#steps += steps;
    if (this.#steps <= MAX_STEPS) return;
    const message = `The exclude patterns take too long to match ${mentionPath(this.#path)}. Use fewer patterns with wildcards.`;
    throw new VarveError("LIMIT_EXCEEDED", message, { limit: "pattern", max: MAX_STEPS, path: toText(this.#path) });
  }
}

function isIn({ isNegated, ranges }: CharacterClass, code: number): boolean {
  for (let at = 0; at < ranges.length; at += 2)
    if (code >= (ranges[at] as number) && code <= (ranges[at + 1] as number)) return !isNegated;
  return isNegated;
}

function isExcluded(nodes: readonly Node[], isDirectory: boolean): boolean {
  let verdict = NO_VERDICT;
  for (const node of nodes) verdict = Math.max(verdict, isDirectory ? node.forDirectories : node.forFiles);
  return verdict % 2 === 1;
}
