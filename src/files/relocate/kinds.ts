/** The kinds of file in which tools write down the absolute path of the directory that they work in. */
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

/** Larger ones are programs or data. */
export const MAX_BYTES = 1024 * 1024;

const ANYWHERE = /^/;
const BIN = /(^|\/)bin$/;
const PACKAGES = /(^|\/)(site|dist)-packages$/;
const GIT = /(^|\/)\.(git|bare)(\/(modules|worktrees)\/.+)?$/;

/** By the directory and the name. The first that fits counts. */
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
  // The shims of pnpm, and what it notes of an install. Those of npm are symlinks.
  [/(^|\/)node_modules\/\.bin$/, "[^/]+", shell],
  [/(^|\/)node_modules$/, "\\.modules\\.yaml|\\.pnpm-workspace-state[^/]*", literals],
  // The pointers of git
  [ANYWHERE, "\\.git", plain],
  [/\/worktrees\/[^/]+$/, "gitdir|commondir", plain],
  [GIT, "config(\\.worktree)?", gitConfig],
  [/\/objects\/info$/, "alternates", plain],
];

/** Each pattern finds a name among others that are joined by slashes. */
const COMPILED = KINDS.map(([directory, name, rewrite]) => ({
  directory,
  name: new RegExp(`(^|/)(${name})(/|$)`),
  rewrite,
}));

/** Undefined for a file of no such kind. */
export function rewriteFor(path: Path, type: string): Rewrite | undefined {
  if (type !== "file") return type === "symlink" ? linkTarget(path) : undefined;
  return COMPILED.find(({ directory, name }) => directory.test(parentOf(path)) && name.test(nameOf(path)))?.rewrite;
}

/** Those of a directory's files, given as names joined by slashes, that are of any kind. Most cost one look at it all. */
export function candidatesIn(directory: Path, names: string): Path[] {
  if (!COMPILED.some((kind) => kind.directory.test(directory) && kind.name.test(names))) return [];
  return (names.split("/") as Name[])
    .map((name) => join(directory, name))
    .filter((path) => rewriteFor(path, "file"));
}
