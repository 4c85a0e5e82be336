/** The errors for a command that exec or bisect is given to run. */
import { CliError, UsageError } from "./failure.js";

export function checkCommand(argv: string[]): void {
  if (argv[0] === "") throw new UsageError("The command is empty.");
  if (argv.some((arg) => /\p{Surrogate}/u.test(arg)))
    throw new UsageError(
      "An argument is not UTF-8, and cannot be passed on.",
      "Use sh -c, and build it with printf.",
    );
}

export function cannotStart(command: string, { code: errno }: NodeJS.ErrnoException): CliError {
  const reasons: Record<string, string> = { ENOENT: "there is no such command", EACCES: "it is not executable" };
  return new CliError("IO", `Cannot run "${command}": ${reasons[errno ?? ""] ?? errno}.`, {
    details: { errno, command },
    exitCode: errno === "ENOENT" ? 127 : 126,
  });
}
