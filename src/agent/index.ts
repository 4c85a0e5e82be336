/** `varve/agent`: tools that let a model save, fork and inspect the snapshots of its own thread. */
import { type Store, VarveError } from "../index.js";
import { apply } from "./apply.js";
import { artifact } from "./artifact.js";
import { fork } from "./fork.js";
import { diff, list, revert } from "./history.js";
import { save } from "./save.js";
import { binder } from "./tool.js";
import type { ArtifactTool, ForkTool, SaveTool, SnapshotTool, SnapshotToolsOptions } from "./types.js";

export type * from "./types.js";

type Rule = [expected: string, holds: (value: unknown) => boolean];

const TEXT: Rule = ["a string that is not empty", (value) => typeof value === "string" && value !== ""];
const CALLBACK: Rule = ["a function", (value) => typeof value === "function"];
const COUNT: Rule = ["a whole number, 0 or more", (value) => Number.isSafeInteger(value) && (value as number) >= 0];
const RULES: Record<keyof SnapshotToolsOptions, Rule> = {
  threadId: TEXT,
  runId: TEXT,
  createThreadId: CALLBACK,
  forkPath: CALLBACK,
  onForked: CALLBACK,
  writer: ["a lease from acquireWriter", (value) => typeof Object(value).release === "function"],
  freeze: CALLBACK,
  thaw: CALLBACK,
  include: [
    'an array of "list", "diff", "revert" or "apply"',
    (value) => Array.isArray(value) && value.every((name) => ["list", "diff", "revert", "apply"].includes(name)),
  ],
  maxSaves: COUNT,
  maxForks: COUNT,
  state: ["true or false", (value) => typeof value === "boolean"],
};

/** Rejects unknown options, so that a misspelt limit does not silently mean no limit. */
function checkArguments(store: Store, options: SnapshotToolsOptions): void {
  const invalid = (argument: string, message: string): VarveError =>
    new VarveError("INVALID_ARGUMENT", message, { argument });
  if (!store?.workspaces) throw invalid("store", "store must be an open store. Await openStore first.");
  if (options?.threadId === undefined) throw invalid("threadId", "threadId is missing. Give a workspace's name.");
  for (const [name, value] of Object.entries(options)) {
    if (value === undefined) continue;
    if (!Object.hasOwn(RULES, name))
      throw invalid(
        name,
        `There is no option ${JSON.stringify(name)}. This call takes: ${Object.keys(RULES).join(", ")}.`,
      );
    const [expected, holds] = RULES[name as keyof SnapshotToolsOptions];
    if (!holds(value)) throw invalid(name, `${name} must be ${expected}.`);
  }
}

/** Each tool call looks up the workspace, so it need not exist yet. Calls run one at a time, in the order made. */
export function createSnapshotTools(
  store: Store,
  options: SnapshotToolsOptions,
): [SaveTool, ForkTool, ArtifactTool, ...SnapshotTool[]] {
  checkArguments(store, options);
  const bind = binder(store, { ...options });
  const optional = { list: bind(list), diff: bind(diff), revert: bind(revert), apply: bind(apply) };
  return [bind(save), bind(fork), bind(artifact), ...[...new Set(options.include)].map((name) => optional[name])];
}
