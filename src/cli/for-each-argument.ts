import { reportOne } from "./failure.js";
import type { Session } from "./session.js";

/** A result as a JSON record and as lines of text. */
export type Outcome = [record: object, lines: string[]];

/** Runs `work` for each argument. As in rm(1), a failure does not stop the others, but sets the exit code. */
export async function forEachArgument<Item>(
  session: Session,
  items: readonly Item[],
  work: (item: Item) => Promise<Outcome>,
): Promise<[records: object[], lines: string[]]> {
  const outcomes: Outcome[] = [];
  for (const item of items) {
    outcomes.push(await work(item).catch((error): Outcome => [reportOne(session, error), []]));
    if (session.interrupts.signal.aborted) {
      if (outcomes.length < items.length) process.exitCode = session.interrupts.exitCode;
      break;
    }
  }
  return [outcomes.map(([record]) => record), outcomes.flatMap(([, lines]) => lines)];
}
