import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createSnapshotTools } from "varve/agent";
import { sandbox } from "../support/sandbox.js";

/** Every tool's `execute`, by the first word of its name. */
export function toolsFor(store, threadId, options = {}) {
  const tools = createSnapshotTools(store, { threadId, include: ["list", "diff", "revert"], ...options });
  return Object.fromEntries(tools.map(({ name, execute }) => [name.split("_")[0], execute]));
}

/** A sandbox, and the tools of its thread "main". */
export async function thread(files = { "a.txt": "one" }, options = {}, settings = {}) {
  const made = await sandbox(files, settings);
  return { ...made, tools: toolsFor(made.store, "main", options) };
}

export const textIn = ({ path }, file) => readFileSync(join(path, file), "utf8");
export const sha256 = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
export const threadNames = async (store) => (await store.workspaces.list()).map(({ name }) => name).sort();
