/** key: generates keys, and manages those of an encrypted remote. */

import { open, rm } from "node:fs/promises";
import { dirname } from "node:path";
import type { Command } from "commander";
import { localTime, shown } from "../../display/text.js";
import { generateKey } from "../../index.js";
import { define, EXAMPLE_URL, withWriterFlag, yesOption } from "../define.js";
import { CliError, UsageError } from "../failure.js";
import { readKeyFile } from "../key-file.js";
import type { Session } from "../session.js";
import { table } from "../terminal/table.js";

interface WriterFlags {
  singleWriter?: boolean;
  yes?: boolean;
}

/** The file and its name are synced, since data that is encrypted next is lost with them. */
async function writeKey(path: string): Promise<void> {
  const file = await open(path, "wx", 0o600);
  try {
    await file.chmod(0o600);
    await file.writeFile(`${generateKey()}\n`);
    await file.sync();
    const directory = await open(dirname(path));
    await directory.sync().finally(() => directory.close());
  } catch (error) {
    await rm(path, { force: true });
    throw error;
  } finally {
    await file.close();
  }
}

async function generate(session: Session, output: string): Promise<void> {
  if (output === "-") throw new UsageError("A key is never printed.", "Name a file with -o.");
  const path = session.hostPath(output);
  await writeKey(path).catch(({ code: errno }: NodeJS.ErrnoException) => {
    const why = errno === "EEXIST" ? "it exists, and may be the only copy of a key" : errno;
    throw new CliError("IO", `Cannot write a key to "${output}": ${why}.`, { details: { errno, path } });
  });
  session.out.result({ path }, [
    `Wrote a new key to ${shown(output)}. Name it with --key-file or $VARVE_KEY_FILE.`,
    "Keep a copy elsewhere: without it, nothing that it encrypts can be read.",
  ]);
}

async function list(session: Session, url: string): Promise<void> {
  const remote = await session.openRemote(url);
  const keys = await remote.keys.list();
  if (session.out.wantsJson) return session.out.jsonArray(keys);
  if (keys.length === 0) return session.out.line(`Nothing has been pushed to ${shown(remote.url)}.`);
  await session.out.lines(
    table(keys.map(({ id, kind, createdAt, inUse }) => [id, kind, localTime(createdAt), inUse ? "(in use)" : ""])),
  );
}

async function add(session: Session, url: string, file: string, { singleWriter }: WriterFlags): Promise<void> {
  const text = readKeyFile(session.hostPath(file), "the last argument");
  const remote = await session.openRemote(url, { singleWriter });
  const key = await remote.keys.add(text);
  session.out.result(key, [`The ${key.kind} opens ${shown(remote.url)}. Its id is ${key.id}.`]);
}

async function remove(
  session: Session,
  url: string,
  id: string,
  { singleWriter, yes }: WriterFlags,
): Promise<void> {
  const remote = await session.openRemote(url, { singleWriter });
  await session.confirm(yes, () => `Remove that key from ${shown(remote.url)}, for every host?`);
  const key = await remote.keys.remove(id);
  session.out.result(key, [
    `Removed the ${key.kind} ${key.id}.`,
    "Whoever held it may have kept the master key. To shut them out, push to a new prefix with a new key.",
  ]);
}

export function addKey(program: Command, session: Session): void {
  const group = define(
    program,
    "key",
    `generate a key, or manage those of an encrypted remote
    A key file holds a generated key or a passphrase. With --key-file, remotes and images are encrypted.`,
    {
      "key generate -o team.key": "",
      [`push @ ${EXAMPLE_URL} --key-file team.key`]: "the first push encrypts a remote",
    },
  );
  define(group, "generate", "write a new key to a file that only you can read", { "key generate -o team.key": "" })
    .requiredOption("-o, --output <file>", "the file to write; it must not exist")
    .action(({ output }: { output: string }) => generate(session, output));
  define(group, "list <url>", "list the keys that open a remote", {
    [`key list ${EXAMPLE_URL} --key-file team.key`]: "",
  })
    .alias("ls")
    .action((url: string) => list(session, url));
  withWriterFlag(
    define(group, "add <url> <file>", "let the key or passphrase in a file open a remote too", {
      [`key add ${EXAMPLE_URL} new.key --key-file team.key`]: "",
    }),
  ).action((url: string, file: string, flags: WriterFlags) => add(session, url, file, flags));
  withWriterFlag(
    define(group, "rm <url> <id>", "remove a key from a remote, other than the one in use", {
      [`key rm ${EXAMPLE_URL} 3f9a1c07 --key-file new.key`]: "",
    }),
  )
    .alias("remove")
    .addOption(yesOption())
    .action((url: string, id: string, flags: WriterFlags) => remove(session, url, id, flags));
}
