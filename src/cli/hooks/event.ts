/** Parses what an agent writes to a hook's standard input. */

import { isAbsolute } from "node:path";
import type { Agent, EventKind } from "./agents.js";
import { AGENT_NAMES, AGENTS } from "./agents.js";
import type { HookRequest } from "./request.js";

const MAX_TEXT = 200;

export interface HookEvent {
  /** Undefined for an event that needs no snapshot. */
  kind: EventKind | undefined;
  agent: string;
  conversation?: string;
  prompt?: string;
  tool?: string;
  /** The name of a worktree to create, or the path of one to remove. */
  worktree?: string;
  /** Where the agent works, most specific first. */
  directories: string[];
}

/** The start of a text, on one line. */
function brief(value: unknown): string | undefined {
  if (typeof value !== "string") return undefined;
  const start = [
    ...value
      .trimStart()
      .slice(0, 20 * MAX_TEXT)
      .replace(/\s+/g, " "),
  ];
  return start.slice(0, MAX_TEXT).join("").trimEnd() || undefined;
}

export function parseEvent({ agent, input }: HookRequest): HookEvent {
  let fields: Record<string, unknown>;
  try {
    fields = { ...JSON.parse(input) };
  } catch {
    throw new Error("The hook's input is not JSON.");
  }
  const name = fields.hook_event_name;
  if (typeof name !== "string") throw new Error("The hook's input has no hook_event_name.");
  const sender = AGENT_NAMES.find((each) => Object.hasOwn(AGENTS[each].events, name));
  const { cwd, workspace_roots: roots, worktree_path: worktree = fields.name } = fields;
  return {
    kind: sender && (AGENTS[sender] as Agent).events[name],
    // Cursor also runs the hooks that are installed for Claude. Both must give the same labels, to count as one.
    agent: sender === "cursor" || "cursor_version" in fields ? "cursor" : (agent ?? sender ?? "agent"),
    conversation: brief(fields.conversation_id ?? fields.session_id),
    prompt: brief(fields.prompt),
    tool: brief(fields.tool_name),
    worktree: typeof worktree === "string" ? worktree : undefined,
    directories: [cwd, roots].flat().filter((path): path is string => typeof path === "string" && isAbsolute(path)),
  };
}
