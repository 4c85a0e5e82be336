/** ls, cat and which: commands that read individual paths. */

import type { Command } from "commander";
import { bytes, modeText, mtimeText, shown } from "../../display/text.js";
import type { EntryInfo, EntryType, FileTree, Resolution } from "../../index.js";
import { define, imageOption, remoteOption, stateOption } from "../define.js";
import { mentionId } from "../describe.js";
import { CliError } from "../failure.js";
import type { PathSources } from "../globs.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";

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

/** The view is not closed here, because closing the session closes it. */
async function open(session: Session, ref: string, { state }: BrowseFlags): Promise<[FileTree, PathSources]> {
  const source = await session.source();
  const view = await source.snapshots.view(source.workspace ? (await source.lookup(ref)).id : ref);
  return [state ? view.state : view, { snapshots: [view.snapshot], area: state ? "state" : "files" }];
}

/** Returns the paths that a glob matches, or undefined if `typed` is a literal path. */
async function matchesOf(session: Session, typed: string, within: PathSources): Promise<string[] | undefined> {
  const paths = await session.paths([typed], within);
  return paths.length === 1 && paths[0] === (await session.source()).path(typed, within.area) ? undefined : paths;
}

async function* entriesAt(files: FileTree, paths: string[], recursive?: boolean): AsyncGenerator<EntryInfo> {
  for (const path of paths) {
    const entry = await files.stat(path);
    yield entry;
    if (recursive && entry.type === "directory") yield* files.walk(path);
  }
}

async function ls(session: Session, ref: string, typed: string, flags: BrowseFlags): Promise<void> {
  const { out } = session;
  const [files, within] = await open(session, ref, flags);
  const matches = await matchesOf(session, typed, within);
  if (matches) {
    const entries = entriesAt(files, matches, flags.recursive);
    if (out.wantsJson) return out.jsonArray(entries);
    return out.stream(entries, (entry) => `${entryLine(entry, entry.path, flags.long)}\n`);
  }
  const top = await files.stat((await session.source()).path(typed, within.area));
  const isDirectory = top.type === "directory";
  const entries = !isDirectory ? [top] : flags.recursive ? files.walk(top.path) : await files.readdir(top.path);
  if (out.wantsJson) return out.jsonArray(entries);
  const skipped = isDirectory && top.path !== "" ? top.path.length + 1 : 0;
  await out.stream(entries, (entry) => `${entryLine(entry, entry.path.slice(skipped), flags.long)}\n`);
}

async function cat(session: Session, ref: string, typed: string, flags: BrowseFlags): Promise<void> {
  const { out } = session;
  const [files, within] = await open(session, ref, flags);
  const entry = await files.stat(await session.onePath(typed, within));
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
  const workspace = flags.in === undefined ? await session.workspace() : undefined;
  const id = flags.in === undefined ? (await workspace?.info())?.active : (await source.lookup(flags.in)).id;
  const inSnapshot = (path: string): Promise<Resolution | undefined> =>
    source.snapshots.resolve(id as string, path, { area });
  const lineOf = async ({ entry, from }: Resolution): Promise<string> =>
    `${shown(entry.path || ".")}: ${from === "live" ? "live (unsaved)" : await mentionId(source.snapshots, from)}`;

  const matches = await matchesOf(
    session,
    typed,
    workspace ? { snapshots: [], live: true, area } : { snapshots: [id], area },
  );
  if (matches) {
    // Scan the workspace once for all the matches.
    const unsaved = new Map<string, EntryInfo | null>();
    for await (const { path, after } of workspace?.changes({ ...session.call, area, paths: matches }) ?? [])
      unsaved.set(path, after);
    const all: Resolution[] = [];
    for (const path of matches) {
      const entry = unsaved.get(path);
      const found = entry === undefined ? await inSnapshot(path) : entry && { entry, from: "live" };
      if (found) all.push(found);
    }
    return session.out.result(all, await Promise.all(all.map(lineOf)));
  }
  const path = source.path(typed, area);
  const found = await (workspace?.resolve(path, { ...session.call, area }) ?? inSnapshot(path));
  if (!found) {
    throw new CliError("PATH_NOT_FOUND", `Cannot find "${path}": it is missing, excluded or skipped.`, {
      details: { path },
    });
  }
  session.out.result(found, [await lineOf(found)]);
}

export function addBrowse(program: Command, session: Session): void {
  define(program, "ls <ref> [path]", "list files in a snapshot", {
    "ls after-setup": "the current directory, as it was then",
    "ls try-1 '*.log'": "matching files, at any depth",
    "ls -lR @ :/src": "everything under src, from the workspace's root",
  })
    .option("-l, --long", "show mode, owner, size and time")
    .option("-R, --recursive", "list subdirectories recursively")
    .addOption(stateOption())
    .addOption(imageOption())
    .addOption(remoteOption())
    .action((ref: string, path: string | undefined, flags: BrowseFlags) => ls(session, ref, path ?? ".", flags));

  define(program, "cat <ref> <path>", "print a file from a snapshot", {
    "cat after-setup package.json": "",
    "cat @ --state memory.img > copy.img": "",
  })
    .addOption(stateOption())
    .addOption(imageOption())
    .addOption(remoteOption())
    .action((ref: string, path: string, flags: BrowseFlags) => cat(session, ref, path, flags));

  define(
    program,
    "which <path>",
    `show which snapshot last changed a path
    Prints "live" if the path has unsaved changes.`,
    { "which src/a.ts": "", "which src/a.ts --in try-1": "as of that snapshot" },
  )
    .option("--in <ref>", "start from this snapshot instead of the current files")
    .addOption(stateOption())
    .action((path: string, flags: BrowseFlags) => which(session, path, flags));
}
