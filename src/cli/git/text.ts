import { shortId, shown } from "../../display/text.js";
import type { Repository } from "../../index.js";

export function headText({ commit, branch }: Repository): string {
  if (commit === null) return `${shown(branch ?? "")} (no commit yet)`;
  return `${shortId(commit)} (${branch === null ? "detached" : shown(branch)})`;
}

export function repositoryText({ path }: Pick<Repository, "path">): string {
  return path === "" ? "the repository" : `the repository in ${shown(path)}`;
}

export function reasonOf(error: unknown): string {
  return (error as Error).message.replace(/\.$/, "");
}
