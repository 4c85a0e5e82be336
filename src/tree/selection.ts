import type { Change, PathOptions } from "../api/files.js";
import { PatternMatcher } from "../files/ignore/matcher.js";
import type { Difference } from "../layers/diff.js";
import { type Path, parsePath, Scope } from "../layers/encoding/paths.js";

/** The paths selected by a call's `paths`, `include` and `exclude`. */
export class PathSelection extends Scope {
  readonly #include: PatternMatcher | undefined;
  readonly #exclude: PatternMatcher | undefined;

  constructor({ paths, include, exclude }: PathOptions) {
    super(paths?.map(parsePath));
    this.#include = include && new PatternMatcher().add(include);
    this.#exclude = exclude && new PatternMatcher().add(exclude);
  }

  /** An excluded directory is not read. */
  override touches(directory: Path): boolean {
    return super.touches(directory) && !this.#exclude?.excludes(directory, true);
  }

  /** Patterns can tell a directory from a file, so where one replaces the other, either may pass. */
  passes(path: Path, { before, after }: Change | Difference): boolean {
    return [before, after].some((entry) => {
      const isDirectory = entry?.type === "directory";
      const isIncluded = entry && (this.#include?.excludes(path, isDirectory) ?? true);
      return isIncluded && !this.#exclude?.excludes(path, isDirectory);
    });
  }
}
