import { isatty } from "node:tty";

export function canAsk(): boolean {
  return isatty(0) && isatty(2);
}

/** Anything but a yes is a no, the end of input included. */
export async function askYesOrNo(question: string, signal: AbortSignal): Promise<boolean> {
  const { createInterface } = await import("node:readline");
  process.stderr.write(`${question} [y/N] `);
  // The terminal does the editing, so that Ctrl-C is a signal here as everywhere else.
  const lines = createInterface({ input: process.stdin, terminal: false, signal });
  try {
    for await (const line of lines) return /^\s*y(es)?\s*$/i.test(line);
    process.stderr.write("\n");
    return false;
  } finally {
    lines.close();
  }
}
