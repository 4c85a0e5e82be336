/** For checkpoints of an agent's edits alone: no repository, no dependencies, no secrets. */
export const AGENT_EXCLUDES: readonly string[] = Object.freeze([".git", "node_modules", ".env*"]);
