import type { Command } from "commander";
import { counted, mention, quoted, shortId } from "../../display/text.js";
import type { DriverName, Pairs, Snapshot, SnapshotReader } from "../../index.js";
import { Search, type Verdict } from "../bisect/search.js";
import { discardAbandoned, type ExitStatus, type Trial, tryAt } from "../bisect/trial.js";
import { checkCommand } from "../child-command.js";
import { define } from "../define.js";
import { CliError, UsageError } from "../failure.js";
import type { Session } from "../session.js";
import { compatOption, driverOption } from "../settings.js";
import { style } from "../terminal/style.js";

const PAGE = 256;
const SKIP_CODE = 125;
const MAX_NAMED = 20;

interface BisectFlags {
  compat?: Pairs;
  driver?: DriverName;
  state: boolean;
}

/** Returns the snapshots from `good` to `bad`, oldest first. It stops reading history once it reaches `good`. */
async function chainBetween(
  session: Session,
  snapshots: SnapshotReader,
  good: Snapshot,
  bad: Snapshot,
): Promise<Snapshot[]> {
  if (good.id === bad.id) throw new UsageError("GOOD and BAD are the same snapshot.");
  const chain: Snapshot[] = [];
  for (let from: string | null = bad.id; from !== null; from = chain.at(-1)?.parent ?? null) {
    for (const snapshot of await snapshots.log(from, { ...session.call, limit: PAGE })) {
      chain.push(snapshot);
      if (snapshot.id === good.id) return chain.reverse();
    }
  }
  throw new CliError("INVALID_ARGUMENT", `${mention(good)} is not an ancestor of ${mention(bad)}.`, {
    details: { good: good.id, bad: bad.id },
    hint: `GOOD comes first, and is the older one. "varve log ${shortId(bad.id)}" lists the ancestors.`,
  });
}

/** Interprets the exit code as `git bisect run` does. */
function verdictOn(snapshot: Snapshot, { code, signal }: ExitStatus): Verdict {
  if (code !== undefined && code < 128) return code === 0 ? "good" : code === SKIP_CODE ? "skip" : "bad";
  const how = signal ? `was ended by ${signal}` : `exited with ${code}`;
  throw new CliError("ABORTED", `The command ${how} at ${mention(snapshot)}, which stops the search.`, {
    details: { snapshot: snapshot.id, exitCode: code ?? null, signal: signal ?? null },
    hint: "Exit with 0 for good, 125 to skip, and any other code below 128 for bad.",
  });
}

function contradiction(snapshot: Snapshot, verdict: Verdict): CliError {
  const [does, given] = verdict === "good" ? ["succeeds", "BAD"] : ["fails", "GOOD"];
  return new CliError(
    "INVALID_ARGUMENT",
    `The command ${does} at ${mention(snapshot)}, which was given as ${given}.`,
    {
      details: { snapshot: snapshot.id },
      hint: "It runs in a fork, which has no unsaved changes and no excluded files.",
    },
  );
}

function undecided(candidates: Snapshot[]): CliError {
  const named = candidates.slice(0, MAX_NAMED).map(mention).join(", ");
  const more = candidates.length > MAX_NAMED ? ` and ${candidates.length - MAX_NAMED} more` : "";
  const message = `Only skipped snapshots are left. The first bad one is one of ${named}${more}.`;
  return new CliError("AMBIGUOUS_REF", message, {
    details: { matches: candidates.map(({ id, name }) => ({ id, name })) },
  });
}

async function bisect(session: Session, operands: string[], { compat, state, driver }: BisectFlags): Promise<void> {
  const { out } = session;
  const [refs, argv] = session.splitOperands(operands);
  if (refs.length !== 2 || argv.length === 0)
    throw new UsageError(
      'bisect takes two snapshots, then "--" and a command.',
      "varve bisect GOOD BAD -- npm test",
    );
  checkCommand(argv);
  const source = await session.source();
  const [good, bad] = (await Promise.all(refs.map(source.lookup))) as [Snapshot, Snapshot];
  const chain = await chainBetween(session, source.snapshots, good, bad);
  const here = await source.workspace?.info();
  const trial: Trial = {
    argv,
    directory: source.path("."),
    fork: { compat, state, driver: driver ?? here?.driver },
  };
  const tell = (text: string): void => void (out.isQuiet || out.note(text));
  await discardAbandoned(await session.store());

  const search = new Search(chain.length);
  const steps: { snapshot: string; verdict: Verdict; exitCode: number | null }[] = [];
  for (let position = search.next(); position !== undefined; position = search.next()) {
    const snapshot = chain[position] as Snapshot;
    const end = position === search.good ? "good" : position === search.bad ? "bad" : undefined;
    tell(
      end
        ? `Checking that ${mention(snapshot)} is ${end}.`
        : `Trying ${mention(snapshot)}, with ${counted(search.bad - search.good, "candidate")} left.`,
    );
    const status = await tryAt(session, snapshot, trial);
    const verdict = status ? verdictOn(snapshot, status) : "skip";
    const why = status ? `exit code ${status.code}` : `it has no directory ${quoted(trial.directory)}`;
    tell(`${mention(snapshot)}: ${verdict} (${why}).`);
    steps.push({ snapshot: snapshot.id, verdict, exitCode: status?.code ?? null });
    if (!search.record(position, verdict)) throw contradiction(snapshot, verdict);
  }
  const candidates = chain.slice(search.good + 1, search.bad + 1);
  if (candidates.length > 1) throw undecided(candidates);
  const first = candidates[0] as Snapshot;
  await out.flush();
  out.result({ ...first, steps }, [
    `The first bad snapshot is ${style.bold(mention(first))}.`,
    style.dim(`"varve show ${shortId(first.id)} --patch" shows what it changed.`),
  ]);
}

export function addBisect(program: Command, session: Session): void {
  define(
    program,
    "bisect [operands...]",
    `find the first snapshot in which a command fails
    Tests each snapshot in a temporary fork. The command's output goes to standard error.
    Exit code 0 means good, 125 skips the snapshot, and any other below 128 means bad.
    Higher codes stop the search.`,
    {
      "bisect after-setup @ -- npm test": "",
      "bisect @~20 @ -- sh -c 'make || exit 125; ./check'": "skip snapshots that do not build",
    },
  )
    .usage("[options] GOOD BAD -- <command> [<argument>...]")
    .addOption(driverOption("the driver of the forks (default: the workspace's)"))
    .addOption(compatOption())
    .option("--no-state", "restore the files without the snapshots' state")
    .action((operands: string[], flags: BisectFlags) => bisect(session, operands, flags));
}
