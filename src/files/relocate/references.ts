/** Which files refer to the directory where they were made, and by what path. */
import { realpathSync } from "node:fs";
import { comparePaths, fromText, type Path, toText } from "../../layers/encoding/paths.js";
import type { References } from "../../store/catalog/snapshots.js";
import type { Rewrite } from "./syntax.js";

/** For each such file, that directory's absolute path as bytes. */
export type ReferenceRoots = Map<Path, string>;

export function parseReferences(references: References = []): ReferenceRoots {
  return new Map(references.flatMap(({ root, paths }) => paths.map((path) => [fromText(path), fromText(root)])));
}

/** Nothing if there are none. */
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

/** Finds the path by which a text names a directory. A shell's `$PWD` may lead there through a symlink. */
export class RootFinder {
  readonly #home: string;
  readonly #resolved = new Map<string, string | undefined>();

  constructor(home: string) {
    this.#home = fromText(home);
  }

  find(text: string, rewrite: Rewrite): string | undefined {
    if (refersTo(text, rewrite, this.#home)) return this.#home;
    const paths = [text.startsWith("/") ? text.split("\n", 1) : [], text.match(ABSOLUTE_PATH) ?? []].flat();
    for (const path of paths.slice(0, MAX_PATHS)) {
      let above = "";
      for (const name of path.split("/").slice(1)) {
        above += `/${name}`;
        const real = this.#resolve(above);
        if (real === this.#home && refersTo(text, rewrite, above)) return above;
        if (real === undefined) break;
      }
    }
    return undefined;
  }

  #resolve(path: string): string | undefined {
    // What a link in /proc leads to depends on who follows it.
    if (this.#resolved.has(path) || path === "/proc" || path === "/dev") return this.#resolved.get(path);
    try {
      this.#resolved.set(path, realpathSync.native(Buffer.from(path, "latin1"), "latin1"));
    } catch {
      this.#resolved.set(path, undefined);
    }
    return this.#resolved.get(path);
  }
}
