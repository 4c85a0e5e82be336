/** The entry point: parses the arguments, runs the command, and sets the exit code. */

import { CommanderError } from "commander";
import { commandLine } from "./arguments.js";
import { printOperationsIfAsked } from "./debug.js";
import { report } from "./failure.js";
import type { HookRequest } from "./hooks/request.js";
import { buildProgram } from "./program.js";
import { Session } from "./session.js";
import { ClosedPipe } from "./terminal/output.js";

/** Commander's `help` reads only one name, and would show the group's help for "help workspace create". */
function withNestedHelp(argv: string[]): string[] {
  return argv[0] === "help" && argv.length > 2 ? [...argv.slice(1), "--help"] : argv;
}

async function run(session: Session): Promise<void> {
  try {
    await buildProgram(session).parseAsync(withNestedHelp(session.argv), { from: "user" });
  } catch (error) {
    // Commander throws this error after it prints the help or the version.
    if (!(error instanceof CommanderError && error.exitCode === 0)) throw error;
  } finally {
    await session.close();
  }
  await session.out.flush();
}

/** Whether the command is `hook`, even if its arguments cannot be parsed. */
function isHook({ argv }: Session): boolean {
  const takesValue = ["--store", "-w", "--workspace", "--quota", "--key-file"];
  return argv.find((word, at) => !word.startsWith("-") && !takesValue.includes(argv[at - 1] ?? "")) === "hook";
}

export function main(hookRequest?: HookRequest): void {
  printOperationsIfAsked();
  const session = new Session(commandLine(), hookRequest);
  // If a promise never settles, the event loop empties and Node exits. That must not look like success.
  const failIfUnsettled = (): void => {
    process.exitCode = 1;
  };
  process.once("beforeExit", failIfUnsettled);
  run(session)
    .catch(async (error) => {
      if (!(error instanceof ClosedPipe)) process.exitCode = await report(session, error);
      // Exit code 2 would block the agent.
      if (process.exitCode === 2 && isHook(session)) process.exitCode = 1;
      // Output that nobody reads would keep the process waiting.
      if (session.interrupts.signal.aborted) process.exit();
    })
    .then(() => process.off("beforeExit", failIfUnsettled));
}
