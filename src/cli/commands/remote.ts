/** push, pull and remote. */

import type { Command } from "commander";
import { bytes, counted, localTime, mention, shortId, shown } from "../../display/text.js";
import type { PullOptions, PushOptions, Remote, RemoteGcOptions, TagOptions } from "../../s3.js";
import { age } from "../arguments.js";
import { define, EXAMPLE_URL, withImportFlags, withWriterFlag, yesOption } from "../define.js";
import { contentOf } from "../describe.js";
import {
  checkDestination,
  type DestinationFlags,
  destinationOf,
  finishDestination,
  historyOption,
  historyRef,
  withDestinationFlags,
} from "../destination.js";
import { UsageError } from "../failure.js";
import type { Session } from "../session.js";
import { table } from "../terminal/table.js";
import { warnOfPrivileged } from "../warnings.js";

interface WriterFlags {
  singleWriter?: boolean;
  expect?: string;
}

type PullFlags = Omit<PullOptions, "to"> & DestinationFlags;

/** Converts --expect to the library's option. */
async function expectation(remote: Remote, { expect }: WriterFlags): Promise<TagOptions> {
  if (expect === undefined || /^[0-9a-f]{32}$/.test(expect)) return { expect };
  return { expect: expect === "none" ? null : (await remote.snapshots.get(expect)).id };
}

function others({ history }: { history?: string[] }): string {
  return history ? ` with a history of ${counted(history.length, "snapshot")}` : "";
}

async function push(session: Session, ref: string, url: string, flags: WriterFlags & PushOptions): Promise<void> {
  const { tag, config, full, history, singleWriter } = flags;
  if (flags.expect !== undefined && tag === undefined) throw new UsageError("--expect needs --tag.");
  if (ref.startsWith("s3://"))
    throw new UsageError("The snapshot comes first, then the remote.", `For example: varve push @ ${EXAMPLE_URL}`);
  const snapshot = await session.lookup(ref);
  const remote = await session.openRemote(url, { singleWriter });
  const options = { ...session.call, ...(await expectation(remote, flags)), tag, config, full, history };
  const result = await remote.push(
    await session.store(),
    history ? await historyRef(session, ref, snapshot) : snapshot.id,
    options,
  );
  const what = mention(snapshot) + others(result);
  const where = shown(remote.url);
  session.out.result(result, [
    result.added ? `Pushed ${what} to ${where}: sent ${bytes(result.sentBytes)}.` : `${where} has ${what} already.`,
    ...(tag === undefined ? [] : [`The tag ${tag} names it.`]),
  ]);
}

async function pull(session: Session, url: string, ref: string, flags: PullFlags): Promise<void> {
  const { trusted, maxEntries, maxBytes, history } = flags;
  checkDestination(flags);
  if (ref.startsWith("s3://"))
    throw new UsageError(
      "The remote comes first, then the snapshot.",
      `For example: varve pull ${EXAMPLE_URL} latest`,
    );
  const remote = await session.openRemote(url);
  // Resolve the ref first, so that a mistyped ref does not create a store.
  const view = await remote.view(ref);
  await view.close();
  const store = await session.store({ create: true });
  const to = await destinationOf(session, store, flags);
  const result = await remote.pull(store, ref, { ...session.call, trusted, maxEntries, maxBytes, history, to });
  const { snapshot, added, receivedBytes, workspace } = result;
  session.out.result(result, [
    added
      ? `Pulled ${mention(snapshot)}${others(result)}, ${contentOf(snapshot)}: fetched ${bytes(receivedBytes)}.`
      : `The store has ${mention(snapshot)}${others(result)} already.`,
    ...(workspace
      ? await finishDestination(session, workspace, snapshot)
      : [`Next: "varve fork ${shortId(snapshot.id)} --to DIR" makes a workspace.`]),
  ]);
  if (added && !trusted) warnOfPrivileged(session.out, result);
}

async function list(session: Session, url: string): Promise<void> {
  const remote = await session.openRemote(url);
  const [snapshots, tags] = [await remote.list(), await remote.tags.list()];
  const rows = snapshots.map((each) => ({
    ...each,
    tags: tags.filter(({ snapshot }) => snapshot === each.id).map(({ name }) => name),
  }));
  if (session.out.wantsJson) return session.out.jsonArray(rows);
  if (rows.length === 0) return session.out.line(`${shown(remote.url)} has no snapshots.`);
  await session.out.lines(
    table(rows.map((row) => [mention(row), localTime(row.createdAt), contentOf(row), row.tags.join(", ")])),
  );
}

async function tag(session: Session, url: string, name: string, ref: string, flags: WriterFlags): Promise<void> {
  const remote = await session.openRemote(url, { singleWriter: flags.singleWriter });
  const result = await remote.tags.set(name, ref, await expectation(remote, flags));
  session.out.result(result, [`The tag ${name} names ${shortId(result.snapshot)}.`]);
}

async function untag(session: Session, url: string, name: string, flags: WriterFlags): Promise<void> {
  const remote = await session.openRemote(url, { singleWriter: flags.singleWriter });
  session.out.result(await remote.tags.remove(name, await expectation(remote, flags)), [
    `Removed the tag ${name}.`,
  ]);
}

async function remove(
  session: Session,
  url: string,
  ref: string,
  flags: WriterFlags & { yes?: boolean },
): Promise<void> {
  const remote = await session.openRemote(url, { singleWriter: flags.singleWriter });
  await session.confirm(flags.yes, () => `Remove ${shown(ref)} from ${shown(remote.url)}, for every host?`);
  const result = await remote.remove(ref, session.call);
  session.out.result(result, [`Removed ${shortId(result.id)}. "varve remote gc" frees the space.`]);
}

async function gc(session: Session, url: string, flags: WriterFlags & RemoteGcOptions): Promise<void> {
  const { dryRun, thorough, grace, singleWriter } = flags;
  const remote = await session.openRemote(url, { singleWriter });
  const result = await remote.gc({ ...session.call, dryRun, thorough, grace });
  const { freedBytes, packsDeleted, packsRewritten, deferredBytes, retainedBytes } = result;
  const packs = `${counted(packsDeleted, "pack")} deleted, ${packsRewritten} rewritten`;
  session.out.result(result, [
    `${dryRun ? "Would free about" : "Freed"} ${bytes(freedBytes)}: ${packs}.`,
    ...(retainedBytes > 0
      ? [
          `The bucket keeps ${bytes(retainedBytes)} of deleted data as old versions. To free it, add a lifecycle rule that expires noncurrent versions.`,
        ]
      : []),
    ...(deferredBytes > 0
      ? [`${bytes(deferredBytes)} are unused but recent, and stay; --grace 0s frees them.`]
      : []),
  ]);
}

const withTagFlags = (command: Command): Command =>
  withWriterFlag(command).option(
    "--expect <id>",
    'change the tag only if it points to this snapshot ("none": only if it is new)',
  );

function addManagement(program: Command, session: Session): void {
  const group = define(
    program,
    "remote",
    `manage the snapshots and tags on an S3 remote
    To read a remote without pulling, pass --remote to tree, ls, cat, diff or verify.`,
    { [`remote list ${EXAMPLE_URL}`]: "", [`cat latest README.md --remote ${EXAMPLE_URL}`]: "without a pull" },
  );
  define(group, "list <url>", "list a remote's snapshots and tags", { [`remote list ${EXAMPLE_URL}`]: "" })
    .alias("ls")
    .action((url: string) => list(session, url));
  withTagFlags(
    define(group, "tag <url> <name> <ref>", "point a tag at a snapshot on the remote", {
      [`remote tag ${EXAMPLE_URL} stable latest`]: "",
    }),
  ).action((url: string, name: string, ref: string, flags: WriterFlags) => tag(session, url, name, ref, flags));
  withTagFlags(
    define(group, "untag <url> <name>", "remove a tag", { [`remote untag ${EXAMPLE_URL} stable`]: "" }),
  ).action((url: string, name: string, flags: WriterFlags) => untag(session, url, name, flags));
  withWriterFlag(
    define(group, "rm <url> <ref>", "remove an untagged snapshot", { [`remote rm ${EXAMPLE_URL} 3f9a1c07`]: "" }),
  )
    .alias("remove")
    .addOption(yesOption())
    .action((url: string, ref: string, flags: WriterFlags) => remove(session, url, ref, flags));
  withWriterFlag(
    define(group, "gc <url>", "delete data that no snapshot uses\nOther hosts may push and pull meanwhile.", {
      [`remote gc ${EXAMPLE_URL}`]: "",
    }),
  )
    .option("-n, --dry-run", "show what would be freed")
    .option("--thorough", "rewrite every pack that contains unused data")
    .option("--grace <age>", "keep unused data newer than this, in case a push needs it (default: 1h)", age)
    .action((url: string, flags: WriterFlags) => gc(session, url, flags));
}

export function addRemote(program: Command, session: Session): void {
  const pushing = define(
    program,
    "push <ref> <url>",
    `upload a snapshot to S3
    Sends only the data that the remote lacks.
    Uses the usual AWS settings; set AWS_ENDPOINT_URL for another server.`,
    {
      [`push @ ${EXAMPLE_URL} --tag latest`]: "",
      [`push @ ${EXAMPLE_URL} --tag box-7 --history`]: "to move a workspace",
    },
  )
    .option("--tag <name>", "point this tag at the snapshot, unless another host moves the tag meanwhile")
    .addOption(historyOption())
    .option("--no-config", "leave out the snapshot's config")
    .option("--full", "upload all data again, to replace a damaged copy");
  withTagFlags(pushing).action((ref: string, url: string, flags: WriterFlags) => push(session, ref, url, flags));

  const pulling = define(
    program,
    "pull <url> <ref>",
    `download a snapshot from S3, by its tag or id
    Fetches only the data that the store lacks. A failed pull adds no snapshot.`,
    {
      [`pull ${EXAMPLE_URL} latest`]: "",
      [`pull ${EXAMPLE_URL} box-7 --history --to box-7`]: "a workspace that was moved",
    },
  ).addOption(historyOption());
  withDestinationFlags(withImportFlags(pulling)).action((url: string, ref: string, flags: PullFlags) =>
    pull(session, url, ref, flags),
  );
  addManagement(program, session);
}
