/** How each coding agent is configured, and what it calls its events. */

import type { StepKind } from "../../display/conversation.js";

export type EventKind = StepKind | "worktree-create" | "worktree-remove";

export interface Agent {
  /** Relative to the project. */
  file: string;
  /** "nested" has groups of hooks for each event, "flat" has a list of commands, and "plugin" is a script. */
  format: "nested" | "flat" | "plugin";
  events: Record<string, EventKind>;
  /** What one second is in the unit of its timeouts. */
  second: number;
  /** What the user must still do. */
  note?: string;
}

const COMMON = { UserPromptSubmit: "prompt", PostToolUse: "tool", Stop: "end" } as const;

export const AGENTS = {
  claude: {
    file: ".claude/settings.json",
    format: "nested",
    events: {
      ...COMMON,
      // A command that fails may have changed files too.
      PostToolUseFailure: "tool",
      WorktreeCreate: "worktree-create",
      WorktreeRemove: "worktree-remove",
    },
    second: 1,
  },
  codex: {
    file: ".codex/hooks.json",
    format: "nested",
    events: COMMON,
    second: 1,
    note: "Codex skips hooks until you approve them: run /hooks in it once.",
  },
  gemini: {
    file: ".gemini/settings.json",
    format: "nested",
    events: { BeforeAgent: "prompt", AfterTool: "tool", AfterAgent: "end" },
    second: 1000,
    note: "Gemini runs a project's hooks only in a folder that you have trusted.",
  },
  opencode: {
    file: ".opencode/plugins/varve.js",
    format: "plugin",
    events: { "chat.message": "prompt", "tool.execute.after": "tool", "session.idle": "end" },
    second: 1,
  },
  cursor: {
    file: ".cursor/hooks.json",
    format: "flat",
    events: { beforeSubmitPrompt: "prompt", postToolUse: "tool", postToolUseFailure: "tool", stop: "end" },
    second: 1,
  },
} satisfies Record<string, Agent>;

export type AgentName = keyof typeof AGENTS;

export const AGENT_NAMES = Object.keys(AGENTS) as AgentName[];
