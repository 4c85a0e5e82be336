import { SLICE_MS } from "../platform/pace.js";
import { task } from "../storage/context.js";
import type { ScanOutput, ScanSettings, Visit } from "./findings.js";
import { Cursor } from "./place.js";
import { type Changed, Scanner } from "./scanner.js";

const JOB_MS = 40;
/** A longer directory is left to a worker. */
export const MAX_INLINE_NAMES = 3000;

interface ScanInput {
  settings: ScanSettings;
  todo: Visit[];
  /** Its one word is set while another thread waits for a share. */
  hunger: Int32Array;
  /** False if the store has no workers. */
  mayDefer: boolean;
}

export const scanDirectories = task("scanDirectories", async (context, input: ScanInput): Promise<ScanOutput> => {
  const deadline = performance.now() + (context.inline ? SLICE_MS : JOB_MS);
  const maxNames = context.inline && input.mayDefer ? MAX_INLINE_NAMES : undefined;
  const scanner = new Scanner(context, input.settings, input.todo);
  const { output } = scanner;
  const hasTime = (): boolean =>
    performance.now() < deadline && !(output.todo.length > 1 && !context.inline && Atomics.load(input.hunger, 0));
  const goesOn = (): boolean => output.todo.length > 0 && !output.heavy && hasTime();
  const cursor = new Cursor(context, input.settings.place);
  // Unchanged directories follow each other without a pause, and so can share one transaction.
  const visitUnchanged = (): Changed | undefined => {
    let changed: Changed | undefined;
    do changed = scanner.visit(cursor.root, output.todo.pop() as Visit, maxNames);
    while (!changed && goesOn());
    return changed;
  };
  try {
    do {
      const changed = context.catalog.sql.read(visitUnchanged);
      if (changed) await scanner.compare(changed);
    } while (goesOn());
  } finally {
    cursor.close();
  }
  return output;
});
