/** export and import. */

import { statSync } from "node:fs";
import { Writable } from "node:stream";
import { isatty } from "node:tty";
import { type Command, Option } from "commander";
import { bytes, counted, mention, number, shortId, shown } from "../../display/text.js";
import {
  type ExportOptions,
  type ExportResult,
  exportImage,
  type ImportOptions,
  importImage,
  type Pairs,
} from "../../index.js";
import { define, withImportFlags } from "../define.js";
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
import { CliError, UsageError } from "../failure.js";
import { exitCodeOf } from "../interrupts.js";
import type { Session } from "../session.js";
import { labelOption } from "../settings.js";
import { ClosedPipe } from "../terminal/output.js";
import { table } from "../terminal/table.js";
import { warnOfOmitted, warnOfPrivileged } from "../warnings.js";

type Encoding = Pick<ExportOptions, "format" | "compression">;

interface ExportFlags extends ExportOptions {
  output: string;
  state?: boolean;
}

interface ImportFlags extends Omit<ImportOptions, "to">, DestinationFlags {
  label?: Pairs;
}

const EXTENSIONS: [RegExp, Encoding][] = [
  [/\.oci(\.tar)?$/i, { format: "oci" }],
  [/\.tar$/i, { format: "tar" }],
  [/\.(tar\.gz|tgz)$/i, { format: "tar", compression: "gzip" }],
  [/\.(tar\.zstd?|tzst)$/i, { format: "tar", compression: "zstd" }],
  [/\.zip$/i, { format: "zip" }],
];

/** The output file's extension decides the format and compression, unless flags give them. */
function encodingOf({ output, format, compression, directory }: ExportFlags): Encoding {
  const named = EXTENSIONS.find(([pattern]) => pattern.test(output))?.[1];
  if (!format && !named && /\.(gz|zst|xz|txz|bz2|tbz2?|lz4|7z)$/i.test(output))
    throw new UsageError(
      `varve cannot write the format that the name "${output}" implies.`,
      "Use .tar.gz or .tar.zst, or pass --format.",
    );
  const chosen = format ?? (directory ? "oci" : named?.format);
  return {
    format: chosen,
    compression: compression ?? (chosen === named?.format ? named?.compression : undefined),
  };
}

/**
 * If the reader closes the pipe early, the export is incomplete. The command then exits silently, but not with 0.
 */
async function toStandardOutput(
  { out }: Session,
  send: (to: Writable) => Promise<ExportResult>,
): Promise<ExportResult> {
  const sink = new Writable({
    write: (block: Buffer, _encoding, done) => void out.stream([block], (same) => same).then(() => done(), done),
  });
  try {
    const result = await send(sink);
    await out.flush();
    return result;
  } catch (error) {
    const closed = [error, (error as Error).cause].find((each) => each instanceof ClosedPipe);
    if (closed) process.exitCode = exitCodeOf("SIGPIPE");
    throw closed ?? error;
  }
}

async function exportRefs(session: Session, refs: string[], flags: ExportFlags): Promise<void> {
  const { output, state, subtree, squash, directory, tag, force, history } = flags;
  const isPiped = output === "-" || output === "/dev/stdout";
  if (isPiped && isatty(1))
    throw new UsageError("Cannot write an export to a terminal.", "Pipe it, or name a file with -o.");
  if (isPiped) session.out.reserveForData();
  const encoding = encodingOf(flags);
  const store = await session.store();
  const source = await session.source();
  const found = await Promise.all(refs.map(source.lookup));
  const ids = found.map(({ id }) => id);
  const named = history
    ? await Promise.all(found.map((each, at) => historyRef(session, refs[at] as string, each)))
    : ids;
  const area = state ? "state" : undefined;
  const options: ExportOptions = {
    ...session.call,
    ...encoding,
    since: flags.since === undefined ? undefined : (await source.lookup(flags.since)).id,
    config: flags.config ? undefined : false,
    subtree: subtree === undefined ? undefined : await session.onePath(subtree, { snapshots: ids, area }),
    area,
    squash,
    directory,
    tag,
    force,
    history,
    key: session.keys(),
  };
  const send = (to: string | Writable): Promise<ExportResult> => exportImage(store, named, to, options);
  const result = await (isPiped ? toStandardOutput(session, send) : send(session.hostPath(output)));
  const what = `${counted(result.snapshots.length, "snapshot")}${isPiped ? "" : ` to ${shown(output)}`}`;
  session.out.result(result, [
    `Exported ${what} (${result.format}, ${options.key ? "encrypted, " : ""}${bytes(result.bytes)}).`,
  ]);
  warnOfOmitted(session.out, result);
}

/** Checks the input before the store is opened, so that a mistyped name does not create a store. */
function inputOf(session: Session, typed: string): string | typeof process.stdin {
  if (typed === "-" && isatty(0))
    throw new UsageError("Standard input is a terminal.", "Pipe an image in, or name a file.");
  if (typed === "-") return process.stdin;
  const path = session.hostPath(typed);
  if (statSync(path, { throwIfNoEntry: false })) return path;
  throw new CliError("IO", `There is no file "${typed}".`, { details: { errno: "ENOENT", path } });
}

async function importFrom(session: Session, typed: string, flags: ImportFlags): Promise<void> {
  const { format, trusted, maxEntries, maxBytes, name, description, label: labels, tag, platform } = flags;
  checkDestination(flags);
  const [input, key] = [inputOf(session, typed), session.key()];
  const store = await session.store({ create: flags.parent === undefined });
  const parent = flags.parent === undefined ? undefined : (await session.lookup(flags.parent)).id;
  const options = {
    ...session.call,
    format,
    trusted,
    maxEntries,
    maxBytes,
    parent,
    name,
    description,
    labels,
    tag,
    platform,
    key,
    to: await destinationOf(session, store, flags),
  };
  // A sender that never closes the pipe would otherwise keep this process alive.
  const result = await importImage(store, input, options).finally(
    () => typeof input === "string" || input.destroy(),
  );
  const { snapshots, storedBytes, workspace } = result;
  const added = new Set(result.added);
  const last = snapshots.find(({ id }) => id === workspace?.active) ?? snapshots.at(-1);
  session.out.result(result, [
    ...table(
      snapshots.map((each) => [mention(each), contentOf(each), added.has(each.id) ? "" : "(already present)"]),
    ),
    `Imported ${number(added.size)} of ${counted(snapshots.length, "snapshot")}. The store grew by ${bytes(storedBytes)}.`,
    ...(last && workspace ? await finishDestination(session, workspace, last) : []),
    ...(last && !workspace ? [`Next: "varve fork ${shortId(last.id)} --to DIR" makes a workspace.`] : []),
  ]);
  if (result.missingEnd)
    session.out.warn("The tar has no end blocks. If it was cut short between two members, files are missing.");
  if (added.size > 0 && !flags.trusted) warnOfPrivileged(session.out, result);
}

export function addExchange(program: Command, session: Session): void {
  const format = new Option(
    "--format <format>",
    "the output format (default: from the file extension, else varve)",
  );
  const compression = new Option("--compression <kind>", "tar: compress the archive; oci: compress each layer");
  define(
    program,
    "export <refs...>",
    `export snapshots as a varve image, tar, zip or OCI image
    Only a varve image holds several snapshots, with their state, ids and metadata.`,
    {
      "export try-1 -o try-1.varve": "",
      "export @ --since base -o - | ssh host varve import -": "to a host that has base",
      "export @ --subtree dist -o dist.tar.gz": "",
    },
  )
    .requiredOption("-o, --output <file>", 'the file to write; "-" is standard output')
    .option("-f, --force", "overwrite the file even if it is not an earlier export")
    .addOption(format.choices(["varve", "tar", "zip", "oci"]))
    .option("--since <ref>", "varve: leave out data that this snapshot already has")
    .addOption(historyOption("varve: "))
    .option("--no-config", "varve, oci: leave out the snapshots' config")
    .option("--subtree <path>", "tar, zip: export only this directory")
    .option("--state", "tar, zip: export the state directory instead of the files")
    .addOption(compression.choices(["none", "gzip", "zstd"]))
    .option("--squash", "oci: write a single layer instead of one per snapshot")
    .option("--directory", "oci: write the layout as a directory, not as a tar")
    .option("--tag <name>", "oci: the image's name in the layout (default: latest)")
    .action((refs: string[], flags: ExportFlags) => exportRefs(session, refs, flags));

  const importing = define(
    program,
    "import <file>",
    `import snapshots from a varve image, tar, zip or OCI image
    Reads a file, an OCI layout directory, or "-" for standard input. A failed import adds no snapshot.`,
    {
      "import try-1.varve": "",
      "import box.varve --to box": "and make a workspace",
      "import rootfs.tar.gz --name base --trusted": "a tar as a snapshot",
    },
  );
  withDestinationFlags(withImportFlags(importing))
    .addOption(
      new Option("--format <format>", "the input format (default: detected from the content)").choices([
        "varve",
        "tar",
        "zip",
        "oci",
      ]),
    )
    .option("--parent <ref>", "tar, zip: the new snapshot's parent")
    .option("--name <name>", "tar, zip, oci: the new snapshot's name")
    .option("-m, --description <text>", "tar, zip, oci: the new snapshot's description")
    .addOption(labelOption("tar, zip, oci: set a label"))
    .option("--tag <name>", "oci: the image to import, if there are several")
    .option("--platform <os/arch>", "oci: the platform to import (default: linux on this processor)")
    .action((typed: string, flags: ImportFlags) => importFrom(session, typed, flags));
}
