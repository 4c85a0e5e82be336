/** What all commands' definitions have in common. */
import { type Command, CommanderError, Option } from "commander";
import { count, quota, size } from "./arguments.js";
import { UsageError } from "./failure.js";
import { table } from "./terminal/table.js";

/** Command lines, less the leading "varve", and what each does. */
type Examples = Record<string, string>;

function globalOptions(): Option[] {
  return [
    new Option("--store <dir>", "the store (default: $VARVE_STORE, then your data directory)"),
    new Option("-w, --workspace <name>", "the workspace (default: the one that you are in)"),
    new Option("--read-only", "write nothing in the store"),
    new Option("--json", "print the result, or the error, as JSON"),
    new Option("-q, --quiet", "show no progress, and no report of what was done"),
    new Option("--quota <size>", 'set the quota that the store keeps, or "none" (default: $VARVE_QUOTA)').argParser(
      quota,
    ),
  ];
}

/** Options are positional, so that exec can pass its command's on. Hence every command takes the global ones itself. */
export function addGlobalOptions(command: Command): void {
  for (const option of globalOptions()) command.addOption(option.helpGroup("Global options:"));
  command.commands.forEach(addGlobalOptions);
}

/** For the commands that read through `Session.source`. */
export function imageOption(): Option {
  return new Option("--image <file>", "read this varve image instead of the store");
}

export function remoteOption(): Option {
  return new Option("--remote <url>", "read this S3 remote instead of the store").conflicts("image");
}

export function rescanOption(): Option {
  return new Option("--rescan", "read every file, whatever its timestamps say");
}

export function unstableOption(): Option {
  return new Option("--allow-unstable", "take a file as it is read if its writer cannot be held still");
}

export function yesOption(): Option {
  return new Option("-y, --yes", "do not ask first");
}

/** For the commands that add snapshots from elsewhere. */
export function withImportFlags(command: Command): Command {
  return command
    .option("--trusted", "let workspaces get its setuid bits, file capabilities and devices")
    .option("--max-entries <n>", "refuse a snapshot with more paths", count)
    .option("--max-bytes <size>", "refuse a snapshot that expands to more", size);
}

export function withExamples(command: Command, examples: Examples): Command {
  return command.addHelpText("after", () => {
    const rows = Object.entries(examples).map(([line, what]) => [`  varve ${line}`, what && `# ${what}`]);
    return ["", "Examples:", ...table(rows)].join("\n");
  });
}

function fullName(command: Command): string {
  return command.parent ? `${fullName(command.parent)} ${command.name()}` : command.name();
}

/** Adds a command. The first line of `about` is its summary in the parent's help. */
export function define(parent: Command, usage: string, about: string, examples: Examples): Command {
  const [summary = "", ...more] = about.split("\n").map((line) => line.trim());
  const description = `${summary.charAt(0).toUpperCase()}${summary.slice(1)}. ${more.join(" ")}`.trim();
  const command = parent.command(usage).summary(summary).description(description);
  command.exitOverride((error) => {
    throw error instanceof CommanderError && error.exitCode !== 0
      ? UsageError.from(error, fullName(command))
      : error;
  });
  return withExamples(command, examples);
}

/** Gives a command with subcommands something to do when it gets none. */
export function byDefault(group: Command, action: () => Promise<void>): void {
  group.allowExcessArguments().action(() => {
    if (group.args.length === 0) return action();
    const names = group.commands.map((command) => command.name()).join(", ");
    throw new UsageError(`"${fullName(group)}" has no command "${group.args[0]}". Choose from: ${names}.`);
  });
}
