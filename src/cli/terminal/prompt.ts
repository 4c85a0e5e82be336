import { isatty } from "node:tty";

export function canAsk(): boolean {
  return isatty(0) && isatty(2);
}

/** Any answer but yes counts as no, including the end of input. */
export async function askYesOrNo(question: string, signal: AbortSignal): Promise<boolean> {
  const { createInterface } = await import("node:readline");
  process.stderr.write(`${question} [y/N] `);
  // Leave line editing to the terminal, so that Ctrl-C raises a signal here as it does everywhere else.
  const lines = createInterface({ input: process.stdin, terminal: false, signal });
  try {
    for await (const line of lines) return /^\s*y(es)?\s*$/i.test(line);
    process.stderr.write("\n");
    return false;
  } finally {
    lines.close();
  }
}
