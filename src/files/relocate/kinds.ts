/** The kinds of file in which tools record the absolute path of their working directory. */
import { join, type Name, nameOf, type Path, parentOf } from "../../layers/encoding/paths.js";
import {
  bytecode,
  gitConfig,
  interpreter,
  linkTarget,
  literals,
  plain,
  type Rewrite,
  shell,
  url,
} from "./syntax.js";

/** Larger files are assumed to be programs or data, and are not relocated. */
export const MAX_BYTES = 1024 * 1024;

const ANYWHERE = /^/;
const BIN = /(^|\/)bin$/;
const PACKAGES = /(^|\/)(site|dist)-packages$/;
const GIT = /(^|\/)\.(git|bare)(\/(modules|worktrees)\/.+)?$/;

/** Patterns for the parent directory and the file name. The first match wins. */
const KINDS: readonly [directory: RegExp, name: string, rewrite: Rewrite][] = [
  // Python environments of venv, virtualenv and uv
  [ANYWHERE, "pyvenv\\.cfg", plain],
  [BIN, "activate(\\.(csh|fish|nu))?", shell],
  [BIN, "activate\\.bat", plain],
  [BIN, "activate(_this\\.py|\\.xsh)", literals],
  [BIN, "[^/]+", interpreter],
  // Editable installs
  [
    PACKAGES,
    "[^/]+\\.(pth|egg-link)",
    (text, from, to) => (text.startsWith("import ") ? literals : plain)(text, from, to),
  ],
  [PACKAGES, "_[^/]*editable[^/]*\\.py", literals],
  [/-packages\/__pycache__$/, "_[^/]*editable[^/]*\\.pyc", bytecode],
  [/\.dist-info$/, "direct_url\\.json", url],
  // pnpm's shims and install metadata. npm's shims are symlinks.
  [/(^|\/)node_modules\/\.bin$/, "[^/]+", shell],
  [/(^|\/)node_modules$/, "\\.modules\\.yaml|\\.pnpm-workspace-state[^/]*", literals],
  // git's pointer files
  [ANYWHERE, "\\.git", plain],
  [/\/worktrees\/[^/]+$/, "gitdir|commondir", plain],
  [GIT, "config(\\.worktree)?", gitConfig],
  [/\/objects\/info$/, "alternates", plain],
];

/** Each name pattern also matches within a list of names joined by slashes. */
const COMPILED = KINDS.map(([directory, name, rewrite]) => ({
  directory,
  name: new RegExp(`(^|/)(${name})(/|$)`),
  rewrite,
}));

/** Returns undefined for a file that is not of a relocatable kind. */
export function rewriteFor(path: Path, type: string): Rewrite | undefined {
  if (type !== "file") return type === "symlink" ? linkTarget(path) : undefined;
  return COMPILED.find(({ directory, name }) => directory.test(parentOf(path)) && name.test(nameOf(path)))?.rewrite;
}

/**
 * Returns the relocatable files among `names`, which are joined by slashes. Most directories are ruled out by
 * testing the joined string.
 */
export function candidatesIn(directory: Path, names: string): Path[] {
  if (!COMPILED.some((kind) => kind.directory.test(directory) && kind.name.test(names))) return [];
  return (names.split("/") as Name[])
    .map((name) => join(directory, name))
    .filter((path) => rewriteFor(path, "file"));
}
