/** Helpers and options shared by the command definitions. */
import { type Command, CommanderError, Option } from "commander";
import { count, list, quota, size } from "./arguments.js";
import { UsageError } from "./failure.js";
import { table } from "./terminal/table.js";

/** Maps a command line, without the leading "varve", to what it does. */
type Examples = Record<string, string>;

function globalOptions(): Option[] {
  return [
    new Option("--store <dir>", "the store (default: $VARVE_STORE, then your data directory)"),
    new Option("-w, --workspace <name>", "the workspace (default: the one that you are in)"),
    new Option("--read-only", "open the store read-only"),
    new Option(
      "--key-file <file>",
      "the key or passphrase of a remote or an image (default: $VARVE_KEY_FILE)",
    ).argParser(list),
    new Option("--json", "print the result, or the error, as JSON"),
    new Option("-q, --quiet", "hide progress and success messages"),
    new Option(
      "--quota <size>",
      'set and save the store\'s size limit, or "none" (default: $VARVE_QUOTA)',
    ).argParser(quota),
  ];
}

/**
 * Options are positional, so that exec can pass options on to its command. Every command must therefore declare the
 * global options itself.
 */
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

export function stateOption(): Option {
  return new Option("--state", "use the state directory instead of the files");
}

export function excludeOption(): Option {
  return new Option(
    "-x, --exclude <pattern>",
    "exclude paths that match this gitignore pattern (repeatable)",
  ).argParser(list);
}

export function rescanOption(): Option {
  return new Option("--rescan", "read every file, even if its timestamps are unchanged");
}

export function unstableOption(): Option {
  return new Option("--allow-unstable", "accept files that change while they are read, instead of failing");
}

export function yesOption(): Option {
  return new Option("-y, --yes", "do not ask for confirmation");
}

/** The remote in examples. */
export const EXAMPLE_URL = "s3://bucket/team";

/** For the commands that change a remote. */
export function withWriterFlag(command: Command): Command {
  return command.option(
    "--single-writer",
    "allow a server without conditional writes; nothing else may change the remote meanwhile",
  );
}

/** For the commands that add snapshots from elsewhere. */
export function withImportFlags(command: Command): Command {
  return command
    .option("--trusted", "allow setuid bits, file capabilities and devices to be restored from it")
    .option("--max-entries <n>", "refuse a snapshot with more than N paths", count)
    .option("--max-bytes <size>", "refuse a snapshot that expands to more than this size", size);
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

/** Sets the action that a command group runs when no subcommand is given. */
export function byDefault(group: Command, action: () => Promise<void>): void {
  group.allowExcessArguments().action(() => {
    if (group.args.length === 0) return action();
    const names = group.commands.map((command) => command.name()).join(", ");
    throw new UsageError(`"${fullName(group)}" has no command "${group.args[0]}". Choose from: ${names}.`);
  });
}
