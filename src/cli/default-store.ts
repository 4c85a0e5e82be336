import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

/** The store in the user's data directory. */
export function userStore(): string {
  const { XDG_DATA_HOME = "" } = process.env;
  if (isAbsolute(XDG_DATA_HOME)) return join(XDG_DATA_HOME, "varve");
  return join(homedir(), process.platform === "darwin" ? "Library/Application Support" : ".local/share", "varve");
}

export function defaultStore(): string {
  return process.env.VARVE_STORE || userStore();
}
