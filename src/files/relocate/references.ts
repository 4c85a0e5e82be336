/** Tracks which files refer to the directory where they were created, and by what path. */
import { realpathSync } from "node:fs";
import { comparePaths, fromText, type Path, toText } from "../../layers/encoding/paths.js";
import type { References } from "../../store/catalog/snapshots.js";
import type { Rewrite } from "./syntax.js";

/** Maps each such file to the absolute path of that directory, as a byte string. */
export type ReferenceRoots = Map<Path, string>;

export function parseReferences(references: References = []): ReferenceRoots {
  return new Map(references.flatMap(({ root, paths }) => paths.map((path) => [fromText(path), fromText(root)])));
}

/** Omits the key if there are no references. */
export function formatReferences(roots: ReferenceRoots): { references?: References } {
  const groups = new Map<string, string[]>();
  for (const [path, root] of [...roots].sort(([a], [b]) => comparePaths(a, b)))
    (groups.get(root) ?? groups.set(root, []).get(root))?.push(toText(path));
  return roots.size > 0
    ? { references: [...groups].map(([root, paths]) => ({ root: toText(root as Path), paths })) }
    : {};
}

export function refersTo(text: string, rewrite: Rewrite, root: string): boolean {
  return root !== "/" && rewrite(text, root, `${root}/x`) !== text;
}

const ABSOLUTE_PATH = /(?:^|(?<=[\s"'=:!]))(?:\/[^\s"':;/\0]+)+/g;
const MAX_PATHS = 8;

/**
 * Finds the path by which a text refers to a directory. It may not be the real path, since `$PWD` can contain
 * symlinks.
 */
export class RootFinder {
  readonly #directory: string;
  readonly #resolved = new Map<string, string | undefined>();

  constructor(directory: string) {
    this.#directory = fromText(directory);
  }

  find(text: string, rewrite: Rewrite): string | undefined {
    if (refersTo(text, rewrite, this.#directory)) return this.#directory;
    const paths = [text.startsWith("/") ? text.split("\n", 1) : [], text.match(ABSOLUTE_PATH) ?? []].flat();
    for (const path of paths.slice(0, MAX_PATHS)) {
      let above = "";
      for (const name of path.split("/").slice(1)) {
        above += `/${name}`;
        const real = this.#resolve(above);
        if (real === this.#directory && refersTo(text, rewrite, above)) return above;
        if (real === undefined) break;
      }
    }
    return undefined;
  }

  #resolve(path: string): string | undefined {
    // Links in /proc and /dev resolve differently for each process.
    if (this.#resolved.has(path) || path === "/proc" || path === "/dev") return this.#resolved.get(path);
    try {
      this.#resolved.set(path, realpathSync.native(Buffer.from(path, "latin1"), "latin1"));
    } catch {
      this.#resolved.set(path, undefined);
    }
    return this.#resolved.get(path);
  }
}
