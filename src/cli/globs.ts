/** Resolves path arguments that may be globs. Globs use gitignore syntax, and the library does the matching. */

import { lstat } from "node:fs/promises";
import { join } from "node:path";
import { quoted } from "../display/text.js";
import { type Area, type Change, type PathOptions, textToBytes } from "../index.js";
import { CliError } from "./failure.js";
import { literally } from "./paths.js";
import type { Session, Source } from "./session.js";

const WILDCARD = /[*?[]/;

/** Where a command's paths may exist. */
export interface PathSources {
  /** Snapshot ids. Null is the empty state, which has no paths. */
  snapshots: (string | null | undefined)[];
  /** The workspace's files as they are now. */
  live?: boolean;
  /** The snapshots' ancestors too. */
  history?: boolean;
  area?: Area;
}

export type Selected = Pick<PathOptions, "paths" | "include">;

/** A path argument, relative to the root. With `pattern`, it selects only the matches below `path`. */
interface Operand {
  typed: string;
  path: string;
  pattern?: string;
}

function noMatch({ typed }: Operand): CliError {
  return new CliError("PATH_NOT_FOUND", `The pattern ${quoted(typed)} matches nothing.`, {
    details: { path: typed },
    hint: 'A pattern starts at the current directory, or with ":/" at the root. Excluded files are never matched.',
  });
}

export class PathFinder {
  readonly #session: Session;
  readonly #source: Source;
  readonly #within: PathSources;
  readonly #ids: string[];

  constructor(session: Session, source: Source, within: PathSources) {
    this.#session = session;
    this.#source = source;
    this.#within = within;
    this.#ids = [...new Set(within.snapshots.flatMap((id) => id ?? []))];
  }

  /** Yields the selected entries of each snapshot, and then of the workspace. */
  async *#entries(selected: Selected, live = this.#within.live): AsyncGenerator<Change> {
    const options = { ...this.#session.call, ...selected, area: this.#within.area };
    for (const id of this.#ids) yield* this.#source.snapshots.diff(null, id, options);
    if (live && this.#source.workspace) yield* this.#source.workspace.changes({ ...options, since: null });
  }

  async #holdsAny(selected: Selected, { live, history }: Pick<PathSources, "live" | "history">): Promise<boolean> {
    for await (const _entry of this.#entries(selected, live === true)) return true;
    const options = { ...this.#session.call, ...selected, area: this.#within.area, limit: 1 };
    for (const id of history ? this.#ids : [])
      if ((await this.#source.snapshots.log(id, options)).length > 0) return true;
    return false;
  }

  /** An excluded file on disk counts too, so that its name is never treated as a glob that matches other files. */
  async #exists(path: string, history = this.#within.history): Promise<boolean> {
    const { workspace } = this.#source;
    if (path === "") return true;
    if (this.#within.live && workspace) {
      const root = this.#within.area === "state" ? workspace.statePath : workspace.path;
      if (await lstat(textToBytes(join(root, path))).catch(() => false)) return true;
    }
    return this.#holdsAny({ paths: [path] }, { history });
  }

  async #read(typed: string): Promise<Operand> {
    const { area } = this.#within;
    const whole = this.#source.path(typed, area);
    if (!WILDCARD.test(typed)) return { typed, path: whole };
    const namesOf = (path: string): string[] => path.split("/").filter((name) => name !== "" && name !== ".");
    const names = namesOf(whole);
    // The current directory is never a pattern, even if its name contains wildcards.
    const here = typed.startsWith(":/") ? [] : namesOf(this.#source.path(".", area));
    let fixed = 0;
    for (const [index, name] of names.entries()) {
      const isHere = here.slice(0, index + 1).join("/") === names.slice(0, index + 1).join("/");
      // A star also matches a literal star, so such a name needs no search through the whole history.
      const history = this.#within.history === true && !name.includes("*");
      const isPlain = isHere || !WILDCARD.test(name);
      if (!isPlain && !(await this.#exists(names.slice(0, index + 1).join("/"), history))) break;
      fixed++;
    }
    if (fixed === names.length) return { typed, path: whole };
    const path = names.slice(0, fixed).join("/");
    const anyDepth = typed.replace(/^:\/|\/+$/g, "").includes("/") ? "" : "**/";
    const pattern = `${literally(path)}/${anyDepth}${names.slice(fixed).join("/")}${typed.endsWith("/") ? "/" : ""}`;
    return { typed, path, pattern };
  }

  /** Returns each literal path, and all matches of each glob. */
  async expand(typed: readonly string[]): Promise<string[]> {
    const all = new Set<string>();
    for (const each of typed) {
      const operand = await this.#read(each);
      if (operand.pattern === undefined) {
        all.add(operand.path);
        continue;
      }
      let outer: string | undefined;
      for await (const { path } of this.#entries({ paths: [operand.path], include: [operand.pattern] })) {
        // A matched directory already covers its contents.
        if (outer !== undefined && path.startsWith(`${outer}/`)) continue;
        outer = path;
        all.add(path);
      }
      if (outer === undefined) throw noMatch(operand);
    }
    return [...all];
  }

  /** Like `expand`, but returns options for a diff or a log, so that the matches need not be listed first. */
  async select(typed: readonly string[]): Promise<Selected> {
    if (typed.length === 0) return {};
    const operands: Operand[] = [];
    for (const each of typed) {
      const operand = await this.#read(each);
      const { path, pattern } = operand;
      if (pattern !== undefined) {
        if (!(await this.#holdsAny({ paths: [path], include: [pattern] }, this.#within))) throw noMatch(operand);
      } else if (!(await this.#exists(path))) this.#session.out.warn(`The path ${quoted(each)} matches nothing.`);
      operands.push(operand);
    }
    const paths = [...new Set(operands.map(({ path }) => path))];
    if (operands.every(({ pattern }) => pattern === undefined)) return { paths };
    return { paths, include: operands.map(({ path, pattern }) => pattern ?? (literally(path) || "*")) };
  }
}
