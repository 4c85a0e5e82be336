/**
 * Finds the ignore files below the root, without a separate walk.
 *
 * Their patterns go into the flat list `ignored`, relative to the root, with a comment line that names each file.
 * The active snapshot's list thus tells which files to read first. A scan defers a directory with any other ignore
 * file until that file has been read. A file's rules apply only within its own directory, so what the scan found
 * elsewhere stays valid.
 */
import * as check from "../../api/check.js";
import { failure, quote, VarveError } from "../../errors.js";
import { lookup } from "../../layers/directory.js";
import {
  comparePaths,
  fromText,
  isValidPath,
  join,
  type Name,
  nameOf,
  type Path,
  parentOf,
  ROOT,
  toText,
} from "../../layers/encoding/paths.js";
import { type Tree, treeOf } from "../../layers/entry.js";
import { rootsOf } from "../../layers/entry-codec.js";
import type { ObjectSource } from "../../layers/packs/object.js";
import { isMountPoint, using } from "../../platform/files.js";
import type { Saved } from "../../store/catalog/snapshots.js";
import type { Context } from "../../store/context.js";
import { Cursor, type DirectoryHandle, isGone } from "../directory.js";
import type { PathSubset } from "../scan/subset.js";
import { readPatternsIn } from "./ignore-file.js";
import { PatternMatcher } from "./matcher.js";
import { prefixOf, rebase } from "./pattern.js";
import { fingerprintOf, type Rules } from "./rules.js";

/**
 * Only these names nest. Any other name could also match files that are not ignore files, such as `debian/rules`.
 */
const NESTING_NAMES = [".gitignore", ".varveignore"];
/** The limit on the total length of all patterns, which every snapshot records. */
const MAX_LENGTH = 4 * 1024 * 1024;
/** The limit on how deeply ignore files nest. A scan stops once for each level. */
const MAX_LEVELS = 64;

/** A scan defers a directory that contains `name` and is not in `known`. */
export interface KnownIgnoreFiles {
  name: Name;
  known: Set<Path>;
}

function tooMany(path: Path, max: number, excess: string): VarveError {
  const message = `With ${quote(toText(path))}, the ignore files ${excess}. Shorten them, or exclude its directory.`;
  return new VarveError("LIMIT_EXCEEDED", message, { limit: "ignore-file", max, path: toText(path) });
}

const headerOf = (file: Path): string => `# ${JSON.stringify(toText(file))}`;

/** Parses a header line, and returns undefined for any other line. The list may come from an untrusted image. */
function fileNamedBy(line: string): Path | undefined {
  if (!line.startsWith('# "')) return undefined;
  try {
    const file = fromText(JSON.parse(line.slice(2)));
    return isValidPath(file) ? file : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Groups the patterns by the directory that they apply to. The root is included only if nested ignore files were
 * searched for.
 */
function sectionsOf(ignored: readonly string[], name: Name): Map<Path, string[]> {
  const sections = new Map<Path, string[]>();
  let [directory, prefix] = [ROOT, ""];
  for (const line of ignored) {
    const file = fileNamedBy(line);
    if (file !== undefined && nameOf(file) === name) {
      directory = parentOf(file);
      prefix = prefixOf(toText(directory));
      if (!sections.has(directory)) sections.set(directory, []);
    } else sections.get(line.startsWith(prefix, line.startsWith("!") ? 1 : 0) ? directory : ROOT)?.push(line);
  }
  return sections;
}

function* directoriesWith(name: Name, subset: PathSubset, directory = ROOT): Generator<Path> {
  if (subset.has(name)) yield directory;
  for (const [child, below] of subset) if (below) yield* directoriesWith(name, below, join(directory, child));
}

export class NestedIgnoreFiles {
  readonly forScan: KnownIgnoreFiles;
  readonly #context: Context;
  readonly #handle: DirectoryHandle;
  readonly #rules: Rules;
  readonly #active: Saved | undefined;
  /** By directory, the patterns of each file that has been read. */
  readonly #patterns = new Map<Path, string[]>();

  private constructor(
    context: Context,
    handle: DirectoryHandle,
    name: Name,
    rules: Rules,
    active: Saved | undefined,
  ) {
    this.#context = context;
    this.#handle = handle;
    this.#rules = rules;
    this.#active = active;
    this.forScan = { name, known: new Set([ROOT]) };
    this.#patterns.set(ROOT, rules.ignored);
  }

  /**
   * Returns undefined if only the root's ignore file applies. `rules.ignored` must hold that file's patterns. This
   * object keeps the list up to date, and it is complete once a scan has ended.
   */
  static async find(
    context: Context,
    handle: DirectoryHandle,
    ignoreFile: string | null,
    rules: Rules,
    active: Saved | undefined,
  ): Promise<NestedIgnoreFiles | undefined> {
    if (ignoreFile === null || !NESTING_NAMES.includes(ignoreFile)) return undefined;
    const files = new NestedIgnoreFiles(context, handle, ignoreFile as Name, rules, active);
    await files.#include(sectionsOf(active?.ignored ?? [], ignoreFile as Name).keys(), "guessed");
    return files;
  }

  /** Reads the ignore files that a scan has found, and returns the rules for the rest of the scan. */
  async add(directories: readonly Path[]): Promise<{ rules: Rules; fingerprint: string }> {
    // Also mark a file that has since been deleted, or the scan could defer its directory forever.
    for (const directory of directories) this.forScan.known.add(directory);
    await this.#include(directories, "met");
    return { rules: this.#rules, fingerprint: fingerprintOf(this.#context, this.#rules) };
  }

  /**
   * Whether a scan may be limited to `subset`, and take the rest from `base`. It may if the rules differ from the
   * active snapshot's only in directories where that snapshot has no entries, such as a new virtual environment.
   */
  async allows(subset: PathSubset, objects: ObjectSource, base: Tree): Promise<boolean> {
    const [active, { name }] = [this.#active, this.forScan];
    if (base.entries === 0) return true;
    if (!active || rootsOf(active).files.hash !== base.hash) return false;
    const [now, then] = [this.#rules, active].map(({ exclude, maxFileSize }) =>
      JSON.stringify([exclude, maxFileSize]),
    );
    if (now !== then) return false;
    await this.#include(directoriesWith(name, subset), "guessed");
    const [fresh, old] = [sectionsOf(this.#rules.ignored, name), sectionsOf(active.ignored, name)];
    for (const directory of new Set([...fresh.keys(), ...old.keys()])) {
      if (JSON.stringify(fresh.get(directory)) === JSON.stringify(old.get(directory))) continue;
      if (directory === ROOT || treeOf(await lookup(objects, base, directory)).entries > 0) return false;
    }
    return true;
  }

  /** Reads the ignore files of these directories, and rebuilds the list of patterns in force, outer files first. */
  async #include(directories: Iterable<Path>, how: "guessed" | "met"): Promise<void> {
    const { name, known } = this.forScan;
    const unread = [...directories].filter((directory) => !this.#patterns.has(directory));
    const matcher = new PatternMatcher().add(this.#rules.exclude, true);
    const ignored: string[] = [];
    const inForce: Path[] = [];
    let length = 0;
    const cursor = new Cursor(this.#handle);
    try {
      for (const directory of [...this.#patterns.keys(), ...unread].sort(comparePaths)) {
        await this.#context.timeSlice.yieldIfOver();
        if (directory !== ROOT && matcher.excludes(directory, true)) continue;
        const patterns = this.#patterns.get(directory) ?? this.#read(cursor, directory, how);
        if (!patterns) continue;
        this.#patterns.set(directory, patterns);
        known.add(directory);
        if (patterns.length === 0 && directory !== ROOT) continue;

        const file = join(directory, name);
        while (inForce.length > 1 && !directory.startsWith(`${inForce.at(-1)}/`)) inForce.pop();
        if (inForce.push(directory) > MAX_LEVELS + 1)
          throw tooMany(file, MAX_LEVELS, `are nested more than ${MAX_LEVELS} deep`);
        for (const line of [headerOf(file), ...patterns]) {
          ignored.push(line);
          length += line.length;
        }
        if (length > MAX_LENGTH) throw tooMany(file, MAX_LENGTH, "total more than 4 MiB");
        matcher.add(patterns);
      }
    } finally {
      cursor.close();
    }
    this.#rules.ignored = ignored;
  }

  /**
   * Returns undefined if there is no ignore file. As in git, a symlink or a directory of that name does not count.
   */
  #read(cursor: Cursor, directory: Path, how: "guessed" | "met"): string[] | undefined {
    const { name } = this.forScan;
    const file = join(directory, name);
    try {
      if (how === "guessed" && this.#isOnMount(cursor, directory)) return undefined;
      const opened = cursor.at(directory);
      if (opened.statOf(name)?.type !== "file") return undefined;
      const lines = readPatternsIn(opened, name, toText(file));
      const prefix = prefixOf(toText(directory));
      if (lines.length * prefix.length > MAX_LENGTH) throw tooMany(file, MAX_LENGTH, "total more than 4 MiB");
      const patterns = lines.flatMap((line) => rebase(line, prefix) ?? []);
      // An import validates the patterns in this form, so they must pass the same check here.
      if (patterns.length > 0) check.patterns([headerOf(file), ...patterns], quote(toText(file)));
      return patterns;
    } catch (error) {
      // An ignore file that has not been read yet may exclude a guessed file. If none does, the scan finds the file
      // and fails then.
      if (how === "guessed" || isGone(error)) return undefined;
      throw failure(error, "read the ignore file", toText(file));
    }
  }

  /** A scan never enters a mount, whose files are not the workspace's. */
  #isOnMount({ root }: Cursor, directory: Path): boolean {
    for (let at = directory; !this.#patterns.has(at); at = parentOf(at)) {
      const stat = using(root.openDirectory(at), (opened) => opened.stat());
      if (isMountPoint(stat, this.#handle.device)) return true;
    }
    return false;
  }
}
