import { reportOne } from "./failure.js";
import type { Session } from "./session.js";

/** A record for programs, and lines for people. */
export type Outcome = [record: object, lines: string[]];

/** Does the work for each argument. As in rm(1), one that fails does not stop the others, and the exit code tells. */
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
