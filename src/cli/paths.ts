/** Finds the current directory and the store, and resolves path arguments. */
import { accessSync, constants, readdirSync, realpathSync } from "node:fs";
import { join, normalize, relative, resolve } from "node:path";
import { CliError } from "./failure.js";

/** A revert may have deleted the directory that the shell is in, and an undo must work from there. */
export function currentDirectory(): string {
  try {
    return process.cwd();
  } catch {
    process.chdir("/");
    return resolve(process.env.PWD ?? "/");
  }
}

/** Whether `openStore` would create a new store here. Other errors are left for `openStore` to report. */
export function isEmptyOrMissing(path: string): boolean {
  try {
    return readdirSync(path).every((name) => name === "lost+found");
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "ENOENT";
  }
}

export function isWritable(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

export function realPath(path: string): string | undefined {
  try {
    return realpathSync.native(path);
  } catch {
    return undefined;
  }
}

/** Returns `path` relative to `root`, or undefined if it is outside. Symlinks are resolved only up to the root. */
export function within(root: string, path: string): string | undefined {
  const direct = relative(root, path);
  if (direct !== ".." && !direct.startsWith("../")) return direct;
  const names = path.split("/");
  const depth = names.findIndex((_name, index) => realPath(names.slice(0, index + 1).join("/")) === root);
  return depth < 0 ? undefined : names.slice(depth + 1).join("/");
}

/**
 * Makes a path argument relative to the root. Inside the workspace, the argument starts at the current directory.
 */
export function pathFromRoot(root: string, cwd: string, typed: string): string {
  if (typed === "") throw new CliError("INVALID_ARGUMENT", 'A path is empty. Write "." for the current directory.');
  const start = join(root, within(root, cwd) ?? "");
  const path = within(root, typed.startsWith(":/") ? join(root, normalize(typed.slice(2))) : resolve(start, typed));
  if (path !== undefined) return path;
  throw new CliError("INVALID_ARGUMENT", `"${typed}" is outside the workspace at "${root}".`, {
    details: { path: typed },
    hint: 'Paths start at the current directory, or with ":/" at the workspace\'s root.',
  });
}

/** Returns the gitignore pattern that matches exactly this path, or "" for the root. */
export function literally(path: string): string {
  return path === "" ? "" : `/${path.replace(/[\\*?[ ]/g, "\\$&")}`;
}
