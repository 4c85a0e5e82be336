/**
 * The only module that runs git. A sandbox may have written a repository's config and hooks, so git must not run
 * any program that they name.
 */
import { execFile } from "node:child_process";

const SETTINGS = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  "core.logAllRefUpdates=true",
  "gc.auto=0",
  "maintenance.auto=false",
  "submodule.recurse=false",
];

interface GitOptions {
  gitDirectory: string;
  worktree?: string;
  signal: AbortSignal;
  /** The user to run as instead of root. */
  owner?: { uid: number; gid: number };
}

/** Runs a command, and returns what it printed. */
export type Git = (args: string[], input?: string | Buffer) => Promise<Buffer>;

export function gitFor({ gitDirectory, worktree, signal, owner }: GitOptions): Git {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("GIT_"));
  const env = {
    ...Object.fromEntries(inherited),
    // Another user may be unable to read root's settings, which git treats as an error.
    ...(owner && { HOME: "/dev/null", XDG_CONFIG_HOME: "/dev/null" }),
    GIT_DIR: gitDirectory,
    GIT_WORK_TREE: worktree,
    // A partial clone would fetch missing objects, using any program that its config names.
    GIT_ALLOW_PROTOCOL: "none",
    GIT_NO_LAZY_FETCH: "1",
    GIT_TERMINAL_PROMPT: "0",
    // The library reads refs as plain files.
    GIT_DEFAULT_REF_FORMAT: "files",
  };
  const options = { ...owner, cwd: worktree ?? "/", env, signal, encoding: "buffer", maxBuffer: 2 ** 30 } as const;
  return (args, input = "") =>
    new Promise((resolve, reject) => {
      const all = [...SETTINGS.flatMap((setting) => ["-c", setting]), ...args];
      const child = execFile("git", all, options, (error, stdout, stderr) => {
        if (!error) return resolve(stdout);
        const said = /^(?:fatal|error): (.*)/m.exec(String(stderr))?.[1] ?? `git ${args[0]} failed`;
        reject(new Error(error.code === "ENOENT" ? "git is not installed" : said, { cause: error }));
      });
      child.stdin?.on("error", () => {}).end(input);
    });
}

/** Returns whether a git command exited with 0. It rejects if git could not run at all. */
export function succeeds(command: Promise<unknown>): Promise<boolean> {
  return command.then(
    () => true,
    (error) => (typeof error.cause?.code === "number" ? false : Promise.reject(error)),
  );
}

/** Sets the index to a commit. It reads no working-tree file, since that would run the repository's filters. */
export async function readTree(git: Git, commit: string | null): Promise<void> {
  await git(["read-tree", commit ?? "--empty"]);
  const sparse = await git(["config", "--type=bool", "--default=false", "core.sparseCheckout"]);
  if (String(sparse).trim() !== "true") return;
  await git(["update-index", "--skip-worktree", "-z", "--stdin"], await git(["ls-files", "--deleted", "-z"]));
}
