/**
 * The ignore files below the root, found without a walk of their own.
 *
 * Their patterns go into the flat list `ignored`, made relative to the root, each file's after a comment that names it.
 * So the active snapshot tells which files to read first. A scan puts off a directory that has any other, until that
 * one is read too. A file's rules reach only its own directory, so all that the scan has found elsewhere stands.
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

/** Any other name could also be that of files which are no ignore files, as `debian/rules` is. */
const NESTING_NAMES = [".gitignore", ".varveignore"];
/** Of all patterns together, which every snapshot records. */
const MAX_LENGTH = 4 * 1024 * 1024;
/** Of ignore files above one another. A scan stops once for each. */
const MAX_LEVELS = 64;

/** What a scan must know: it puts off a directory that has `name` and is not among those `known`. */
export interface KnownIgnoreFiles {
  name: Name;
  known: Set<Path>;
}

function tooMany(path: Path, max: number, excess: string): VarveError {
  const message = `With ${quote(toText(path))}, the ignore files ${excess}. Shorten them, or exclude its directory.`;
  return new VarveError("LIMIT_EXCEEDED", message, { limit: "ignore-file", max, path: toText(path) });
}

const headerOf = (file: Path): string => `# ${JSON.stringify(toText(file))}`;

/** Undefined for any other line. The list may come from an image. */
function fileNamedBy(line: string): Path | undefined {
  if (!line.startsWith('# "')) return undefined;
  try {
    const file = fromText(JSON.parse(line.slice(2)));
    return isValidPath(file) ? file : undefined;
  } catch {
    return undefined;
  }
}

/** The patterns by the directory that they are confined to. It has the root only if nested files were looked for. */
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
  readonly #place: DirectoryHandle;
  readonly #rules: Rules;
  readonly #active: Saved | undefined;
  /** By directory, the patterns of each file that has been read. */
  readonly #patterns = new Map<Path, string[]>();

  private constructor(
    context: Context,
    place: DirectoryHandle,
    name: Name,
    rules: Rules,
    active: Saved | undefined,
  ) {
    this.#context = context;
    this.#place = place;
    this.#rules = rules;
    this.#active = active;
    this.forScan = { name, known: new Set([ROOT]) };
    this.#patterns.set(ROOT, rules.ignored);
  }

  /**
   * Undefined if only the root's file counts. `rules.ignored` must have that one's patterns, and is from now on kept
   * up to date. It is complete once a scan has ended.
   */
  static async find(
    context: Context,
    place: DirectoryHandle,
    ignoreFile: string | null,
    rules: Rules,
    active: Saved | undefined,
  ): Promise<NestedIgnoreFiles | undefined> {
    if (ignoreFile === null || !NESTING_NAMES.includes(ignoreFile)) return undefined;
    const files = new NestedIgnoreFiles(context, place, ignoreFile as Name, rules, active);
    await files.#include(sectionsOf(active?.ignored ?? [], ignoreFile as Name).keys(), "guessed");
    return files;
  }

  /** Reads the files that a scan has met, and returns the rules that it goes on with. */
  async add(directories: readonly Path[]): Promise<{ rules: Rules; fingerprint: string }> {
    // Even one that is gone again, or a scan could put it off for ever.
    for (const directory of directories) this.forScan.known.add(directory);
    await this.#include(directories, "met");
    return { rules: this.#rules, fingerprint: fingerprintOf(this.#context, this.#rules) };
  }

  /**
   * Whether a scan may keep to `subset`, and take the rest from `base` unseen. So it may if the rules differ from the
   * active snapshot's only in directories where that holds nothing, such as a new virtual environment.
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

  /** Reads the files of these directories, and lists the patterns of all that are in force, outer files first. */
  async #include(directories: Iterable<Path>, how: "guessed" | "met"): Promise<void> {
    const { name, known } = this.forScan;
    const unread = [...directories].filter((directory) => !this.#patterns.has(directory));
    const matcher = new PatternMatcher().add(this.#rules.exclude, true);
    const ignored: string[] = [];
    const inForce: Path[] = [];
    let length = 0;
    const cursor = new Cursor(this.#place);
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
          throw tooMany(file, MAX_LEVELS, `lie over ${MAX_LEVELS} deep`);
        for (const line of [headerOf(file), ...patterns]) {
          ignored.push(line);
          length += line.length;
        }
        if (length > MAX_LENGTH) throw tooMany(file, MAX_LENGTH, "come to over 4 MiB");
        matcher.add(patterns);
      }
    } finally {
      cursor.close();
    }
    this.#rules.ignored = ignored;
  }

  /** Undefined if there is no such file. As in git, a symlink or a directory of that name is none. */
  #read(cursor: Cursor, directory: Path, how: "guessed" | "met"): string[] | undefined {
    const { name } = this.forScan;
    const file = join(directory, name);
    try {
      if (how === "guessed" && this.#isOnMount(cursor, directory)) return undefined;
      const opened = cursor.at(directory);
      if (opened.statOf(name)?.type !== "file") return undefined;
      const lines = readPatternsIn(opened, name, toText(file));
      const prefix = prefixOf(toText(directory));
      if (lines.length * prefix.length > MAX_LENGTH) throw tooMany(file, MAX_LENGTH, "come to over 4 MiB");
      const patterns = lines.flatMap((line) => rebase(line, prefix) ?? []);
      // An import checks them in this form.
      if (patterns.length > 0) check.patterns([headerOf(file), ...patterns], quote(toText(file)));
      return patterns;
    } catch (error) {
      // A file that is not known yet may exclude a guessed one. If none does, the scan meets it, and fails then.
      if (how === "guessed" || isGone(error)) return undefined;
      throw failure(error, "read the ignore file", toText(file));
    }
  }

  /** A scan never enters a mount, whose files are not the workspace's. */
  #isOnMount({ root }: Cursor, directory: Path): boolean {
    for (let at = directory; !this.#patterns.has(at); at = parentOf(at)) {
      const stat = using(root.openDirectory(at), (opened) => opened.stat());
      if (isMountPoint(stat, this.#place.device)) return true;
    }
    return false;
  }
}
