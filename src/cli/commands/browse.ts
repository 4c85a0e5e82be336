/** ls, cat and which: single paths. */
import type { Command } from "commander";
import { bytes, modeText, mtimeText, shown } from "../../display/text.js";
import type { EntryInfo, EntryType, FileTree } from "../../index.js";
import { define, imageOption, remoteOption } from "../define.js";
import { mentionId } from "../describe.js";
import { CliError } from "../failure.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";

const STATE = "look in the state directory instead of the files";

interface BrowseFlags {
  state?: boolean;
  long?: boolean;
  recursive?: boolean;
  in?: string;
}

const TYPE_LETTERS: Record<EntryType, string> = {
  file: "-",
  directory: "d",
  symlink: "l",
  fifo: "p",
  "char-device": "c",
  "block-device": "b",
};

function entryLine(entry: EntryInfo, path: string, long = false): string {
  const { type, target, device } = entry;
  const name = type === "directory" ? style.bold(shown(`${path}/`)) : shown(path);
  if (!long) return name;
  const size = device ? `${device.major}, ${device.minor}` : bytes(entry.size);
  const link = target === undefined ? "" : ` -> ${shown(target)}`;
  const owner = `${entry.uid}:${entry.gid}`.padEnd(9);
  return `${TYPE_LETTERS[type]}${modeText(entry)}  ${owner} ${size.padStart(9)}  ${style.dim(mtimeText(entry))}  ${name}${link}`;
}

/** Closing the session closes the view. */
async function find(
  session: Session,
  ref: string,
  typed: string,
  { state }: BrowseFlags,
): Promise<[FileTree, EntryInfo]> {
  const source = await session.source();
  const view = await source.snapshots.view(source.workspace ? (await source.lookup(ref)).id : ref);
  const files = state ? view.state : view;
  return [files, await files.stat(source.path(typed, state ? "state" : "files"))];
}

async function ls(session: Session, ref: string, typed: string, flags: BrowseFlags): Promise<void> {
  const [files, top] = await find(session, ref, typed, flags);
  const isDirectory = top.type === "directory";
  const entries = !isDirectory ? [top] : flags.recursive ? files.walk(top.path) : await files.readdir(top.path);
  if (session.out.wantsJson) return session.out.jsonArray(entries);
  const skipped = isDirectory && top.path !== "" ? top.path.length + 1 : 0;
  await session.out.stream(entries, (entry) => `${entryLine(entry, entry.path.slice(skipped), flags.long)}\n`);
}

async function cat(session: Session, ref: string, typed: string, flags: BrowseFlags): Promise<void> {
  const { out } = session;
  const [files, entry] = await find(session, ref, typed, flags);
  const content = files.createReadStream(entry.path);
  if (!out.wantsJson) return out.stream<Buffer>(content, (block) => block);
  out.openJson(entry, "base64");
  out.write('"');
  await out.stream<string>(content.setEncoding("base64"), (block) => block);
  out.line('"}');
}

async function which(session: Session, typed: string, flags: BrowseFlags): Promise<void> {
  const area = flags.state ? "state" : "files";
  const source = await session.source();
  const path = source.path(typed, area);
  const found =
    flags.in === undefined
      ? await (await session.workspace()).resolve(path, { ...session.call, area })
      : await source.snapshots.resolve((await source.lookup(flags.in)).id, path, { area });
  if (!found) {
    throw new CliError("PATH_NOT_FOUND", `No layer supplies "${path}": it is missing, excluded or skipped.`, {
      details: { path },
    });
  }
  const from = found.from === "live" ? "live (unsaved)" : await mentionId(source.snapshots, found.from);
  session.out.result(found, [`${shown(path || ".")}: ${from}`]);
}

export function addBrowse(program: Command, session: Session): void {
  define(program, "ls <ref> [path]", "list a directory of a snapshot", {
    "ls after-setup": "the current directory, as it was then",
    "ls -lR @ :/src": "all below src at the workspace's root",
  })
    .option("-l, --long", "show mode, owner, size and time")
    .option("-R, --recursive", "list all that is below it")
    .option("--state", STATE)
    .addOption(imageOption())
    .addOption(remoteOption())
    .action((ref: string, path: string | undefined, flags: BrowseFlags) => ls(session, ref, path ?? ".", flags));

  define(program, "cat <ref> <path>", "print a file of a snapshot", {
    "cat after-setup package.json": "",
    "cat @ --state memory.img > copy.img": "",
  })
    .option("--state", STATE)
    .addOption(imageOption())
    .addOption(remoteOption())
    .action((ref: string, path: string, flags: BrowseFlags) => cat(session, ref, path, flags));

  define(
    program,
    "which <path>",
    `show which layer supplies a path
    That is the live layer, or the nearest snapshot that added or changed it.`,
    { "which src/a.ts": "", "which src/a.ts --in try-1": "as of that snapshot" },
  )
    .option("--in <ref>", "look from this snapshot instead of the live files")
    .option("--state", STATE)
    .action((path: string, flags: BrowseFlags) => which(session, path, flags));
}
