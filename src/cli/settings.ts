/** A workspace's settings as flags, for the commands that make or edit one. */

import { basename } from "node:path";
import { type Command, Option } from "commander";
import type { DriverName } from "../index.js";
import { AGENT_EXCLUDES, type Json, type Pairs, type Store, type WorkspaceSettings } from "../index.js";
import { age, count, json, pairs, size } from "./arguments.js";
import { excludeOption } from "./define.js";

export interface SettingsFlags {
  exclude?: string[];
  agentExcludes?: boolean;
  ignoreFile?: string | false;
  maxFileSize?: number | "none";
  label?: Pairs;
  compat?: Pairs;
  /** Wrapped, because commander turns a parsed null into "". */
  config?: [Json];
  requireStopped?: boolean;
  autoDelete?: "active" | "default" | "none";
  undoLimit?: number;
  undoMaxAge?: number;
}

export function labelOption(description = "set a label"): Option {
  return new Option("-l, --label <key=value>", `${description} (repeatable)`).argParser(pairs);
}

export function compatOption(): Option {
  return new Option(
    "--compat <key=value>",
    "set a value that must match for saved state to be restored (repeatable)",
  ).argParser(pairs);
}

export function withSettingsFlags(command: Command): Command {
  const autoDelete = new Option("--auto-delete <to>", "revert to this snapshot when the workspace stops running");
  return command
    .addOption(excludeOption())
    .option("--agent-excludes", `exclude ${AGENT_EXCLUDES.join(", ")}`)
    .option("--ignore-file <path>", "read more exclude patterns from this file, relative to the workspace")
    .option("--no-ignore-file", "do not read an ignore file")
    .option("--max-file-size <size>", 'skip larger files; "none" for no limit', (text) =>
      text === "none" ? text : size(text),
    )
    .addOption(labelOption())
    .addOption(compatOption())
    .option("--config <json>", "your own data, saved with each snapshot", (text) => [json(text)])
    .option("--require-stopped", "refuse snapshot, revert and fork while the workspace is running")
    .addOption(autoDelete.choices(["active", "default", "none"]))
    .option("--undo-limit <n>", "how many undo points to keep (initially 10)", count)
    .option("--undo-max-age <age>", "how long to keep undo points (initially 7d)", age);
}

/** Settings without a flag are undefined. New excludes come after `excluded`, so that they take precedence. */
export function settingsFrom(flags: SettingsFlags, excluded?: readonly string[]): WorkspaceSettings {
  const { ignoreFile, maxFileSize, autoDelete, compat, requireStopped, undoLimit, undoMaxAge } = flags;
  const added = [...(flags.agentExcludes ? AGENT_EXCLUDES : []), ...(flags.exclude ?? [])];
  const earlier = excluded?.filter((rule) => !added.includes(rule)) ?? [];
  return {
    exclude: excluded || added.length > 0 ? [...earlier, ...added] : undefined,
    ignoreFile: ignoreFile === false ? null : ignoreFile,
    maxFileSize: maxFileSize === "none" ? null : maxFileSize,
    labels: flags.label,
    compat,
    config: flags.config?.[0],
    requireStopped,
    autoDelete: autoDelete === "none" ? null : autoDelete,
    undoLimit,
    undoMaxAge,
  };
}

/**
 * Derives a workspace name from the directory's. It drops invalid characters, and adds a number if the name is
 * taken.
 */
export async function nameFor(store: Store, path: string): Promise<string> {
  const stem = /[^@\s].{0,199}/su.exec(basename(path).replace(/\p{Cc}/gu, " "))?.[0].trim() ?? "workspace";
  const taken = new Set((await store.workspaces.list()).map(({ name }) => name));
  let name = stem;
  for (let suffix = 2; taken.has(name); suffix++) name = `${stem}-${suffix}`;
  return name;
}

export function driverOption(
  text = "storage driver; overlay is a Linux mount that forks and reverts in milliseconds (default: directory)",
): Option {
  return new Option("--driver <name>", text).choices(["directory", "overlay"] satisfies DriverName[]);
}

export const NO_RELOCATE = "do not rewrite symlinks and scripts that refer to the source directory";
