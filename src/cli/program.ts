import { readFileSync } from "node:fs";
import { Command } from "commander";
import { addApply } from "./commands/apply.js";
import { addBisect } from "./commands/bisect.js";
import { addBrowse } from "./commands/browse.js";
import { addCreate } from "./commands/create.js";
import { addDiff } from "./commands/diff.js";
import { addEdit } from "./commands/edit.js";
import { addExchange } from "./commands/exchange.js";
import { addExec } from "./commands/exec.js";
import { addHooks } from "./commands/hooks.js";
import { addInspect } from "./commands/inspect.js";
import { addKey } from "./commands/key.js";
import { addLog } from "./commands/log.js";
import { addMcp } from "./commands/mcp.js";
import { addRemote } from "./commands/remote.js";
import { addRemove } from "./commands/remove.js";
import { addRestore } from "./commands/restore.js";
import { addRewind } from "./commands/rewind.js";
import { addSnapshot } from "./commands/snapshot.js";
import { addSpace } from "./commands/space.js";
import { addTree } from "./commands/tree.js";
import { addVerify } from "./commands/verify.js";
import { addWatch } from "./commands/watch.js";
import { addWorkspace } from "./commands/workspace.js";
import { addGlobalOptions, withExamples } from "./define.js";
import { UsageError } from "./failure.js";
import { GIT_COMMAND_HINTS } from "./git-hints.js";
import type { Session } from "./session.js";

const SECTIONS: Record<string, ((program: Command, session: Session) => void)[]> = {
  "Save and restore:": [addCreate, addSnapshot, addRestore, addApply],
  "With a coding agent:": [addHooks, addRewind, addWatch, addMcp],
  "Inspect:": [addTree, addLog, addDiff, addBrowse, addBisect, addInspect],
  "Manage:": [addEdit, addWorkspace, addExec],
  "Transfer:": [addExchange, addRemote, addKey],
  "Maintain:": [addRemove, addSpace, addVerify],
};

const REFS = `
A REF is a snapshot's id or name, an id prefix of 4 or more digits, or a template's name.
In a workspace, @ is the active snapshot, @- its parent and @default the default.
WORKSPACE@ is another workspace's active snapshot, and REF~N is the Nth ancestor of REF.
A PATH may be a glob, in quotes: '*.ts' matches at any depth, 'src/*.ts' only there.`;

/** Commands whose output is their purpose, so --quiet does not hide it. */
const QUERY_COMMANDS = ["bisect", "du", "inspect", "list", "show", "which"];

function isQuery(command: Command): boolean {
  const { dryRun, list } = command.opts();
  return QUERY_COMMANDS.includes(command.name()) || command.commands.length > 0 || dryRun === true || list === true;
}

/** Unlike in commander's optsWithGlobals, the option that was typed last wins. */
function optionsUpTo(command: Command | null): object {
  return command ? { ...optionsUpTo(command.parent), ...command.opts() } : {};
}

export function buildProgram(session: Session): Command {
  // Relative to the bundle.
  const { version } = JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8"));
  const program = new Command("varve")
    .description("Snapshot, rewind and fork a directory.")
    .version(version, "-V, --version", "show the version")
    .helpOption("-h, --help", "show this help")
    .enablePositionalOptions()
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .configureOutput({ writeOut: (text) => session.out.write(text), outputError: () => {} })
    .exitOverride()
    .hook("preAction", (_program, command) =>
      session.configure(command.name(), optionsUpTo(command), isQuery(command)),
    )
    .addHelpText("after", REFS);
  // Defining every command takes milliseconds, so stop once the requested command is defined.
  const isDefined = (): boolean => program.commands.some((command) => command.name() === session.argv[0]);
  for (const [heading, adders] of Object.entries(SECTIONS)) {
    program.commandsGroup(heading);
    for (const add of adders) if (!isDefined()) add(program, session);
  }
  // Set last, since a command inherits what its parent has when it is added.
  program.exitOverride((error) => {
    const advice = error.code === "commander.unknownCommand" && GIT_COMMAND_HINTS.get(program.args[0]);
    throw advice ? new UsageError(`Unknown command '${program.args[0]}'.`, advice) : error;
  });
  addGlobalOptions(program);
  program.commandsGroup("Learn more:").helpCommand("help [command]", "show a command's options and examples");
  return withExamples(program, {
    "init && varve snapshot after-setup": "start here",
    status: "what has changed since",
    "revert after-setup": "go back; varve undo reverses this",
    "fork after-setup --to ../worker": "an independent copy",
  });
}
