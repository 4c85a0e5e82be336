import type { Command } from "commander";
import { counted, escaped, shortId, shown } from "../../display/text.js";
import type { Problem, RepairResult } from "../../index.js";
import { list } from "../arguments.js";
import { define, imageOption, remoteOption } from "../define.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";
import { located } from "../warnings.js";

function problemLine({ snapshot, area, path, message }: Problem): string {
  const affected = [snapshot && shortId(snapshot), path !== null && located({ path, area: area ?? "files" })];
  return [affected.filter(Boolean).join(" "), escaped(message)].filter(Boolean).join(": ");
}

async function verify(session: Session, { full }: { full?: boolean }): Promise<void> {
  const image = await session.image();
  const elsewhere = image ?? (await session.remote());
  const result = await (elsewhere ?? (await session.store())).verify({ ...session.call, ...(!image && { full }) });
  const advice = elsewhere ? "" : ' "varve repair" fixes what it can.';
  const extent = image || full ? "Every byte was checked." : "File content was not read; --full checks that too.";
  session.out.result(result, [
    ...result.problems.map(problemLine),
    result.ok
      ? `No problems found. ${extent}`
      : style.red(`Found ${counted(result.problems.length, "problem")}.`) + advice,
  ]);
  if (!result.ok) process.exitCode = 1;
}

interface RepairFlags {
  from?: string[];
  rebuild?: boolean;
}

function* repairLines({ ok, problems, healed, rebuilt, setAside, notes }: RepairResult): Generator<string> {
  const done: string[] = [];
  if (rebuilt) {
    const [snapshots, workspaces] = [rebuilt.recovered.length, rebuilt.workspaces.length];
    const found = `, and found ${counted(snapshots, "snapshot")} and ${counted(workspaces, "workspace")} again`;
    done.push(`Rebuilt the catalog${snapshots + workspaces > 0 ? found : ""}.`);
  }
  done.push(...setAside.map((path) => `Set aside ${shown(path)}`));
  if (healed.length > 0) done.push(`Healed ${counted(healed.length, "snapshot")}.`);
  done.push(...notes.map(escaped));
  yield* done;
  yield* problems.map(problemLine);
  if (ok) yield done.length > 0 ? "The store is sound now." : "There is nothing to repair. Every byte was checked.";
  else
    yield style.red(
      `${counted(problems.length, "problem")} left. Pass a backup with --from, or remove the affected snapshots.`,
    );
}

async function repair(session: Session, { from = [], rebuild }: RepairFlags): Promise<void> {
  const sources = await Promise.all(
    from.map((typed) => (typed.startsWith("s3://") ? session.openRemote(typed) : session.hostPath(typed))),
  );
  const key = from.length > 0 ? session.key() : undefined;
  const result = await (await session.store()).repair({ ...session.call, from: sources, key, rebuild });
  session.out.result(result, repairLines(result));
  if (!result.ok) process.exitCode = 1;
}

export function addVerify(program: Command, session: Session): void {
  define(program, "verify", "check the store, an image or a remote for damage\nExits with 1 if there is any.", {
    "verify --full": "",
    "verify --image try-1.varve": "always reads every byte",
    "verify --full --remote s3://bucket/team": "",
  })
    .option("--full", "read all file content too")
    .addOption(imageOption())
    .addOption(remoteOption())
    .action((flags: { full?: boolean }) => verify(session, flags));

  define(
    program,
    "repair",
    `repair a damaged store
    Rebuilds a lost or damaged catalog, sets damaged packs aside, and recovers lost data from workspace files.
    Deletes nothing, and exits with 1 if any damage is left.`,
    {
      repair: "",
      "repair --from nightly.varve --from s3://bucket/ci": "recover lost data from backups",
    },
  )
    .option("--from <source>", "also recover data from this image, directory or remote (repeatable)", list)
    .option("--rebuild", "rebuild the catalog even if it is intact, with every snapshot found in the packs")
    .action((flags: RepairFlags) => repair(session, flags));
}
