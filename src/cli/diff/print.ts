/** Prints a comparison in the format that the flags ask for: names, line counts or a patch. */

import type { Readable } from "node:stream";
import { type Command, Option } from "commander";
import type { Change, ChangesOptions, PatchOptions, PathOptions, SnapshotReader } from "../../index.js";
import { excludeOption, imageOption, remoteOption, stateOption } from "../define.js";
import type { Output } from "../terminal/output.js";
import { readableLines } from "./colour.js";
import { changeLines, Tally } from "./listing.js";
import { statLines } from "./stat.js";

export interface FormatFlags {
  stat?: boolean;
  patch?: boolean;
  exclude?: string[];
  state?: boolean;
  image?: string;
  remote?: string;
}

export function withFormatFlags(command: Command): Command {
  return command
    .addOption(new Option("--stat", "show how many lines were added and deleted in each file").conflicts("patch"))
    .option("-p, --patch", "print a patch in git's format")
    .addOption(excludeOption())
    .addOption(stateOption())
    .addOption(imageOption())
    .addOption(remoteOption());
}

export interface Comparison {
  changes(options?: ChangesOptions): AsyncIterable<Change>;
  patch(options?: PatchOptions): Readable;
}

export function between(snapshots: SnapshotReader, a: string | null, b: string, which: PathOptions): Comparison {
  return {
    changes: (options) => snapshots.diff(a, b, { ...which, ...options }),
    patch: (options) => snapshots.patch(a, b, { ...which, ...options }),
  };
}

export function detailed(comparison: Comparison, { stat, patch }: FormatFlags): AsyncIterable<Change> {
  return comparison.changes({ lines: stat, patch });
}

/** Returns whether there was anything to print. With `fold`, a directory added or deleted whole is one line. */
export async function printComparison(
  out: Output,
  comparison: Comparison,
  flags: FormatFlags & { fold?: boolean },
): Promise<boolean> {
  let differs = false;
  async function* watched<Item>(items: AsyncIterable<Item>): AsyncGenerator<Item> {
    for await (const item of items) {
      differs = true;
      yield item;
    }
  }
  if (out.wantsJson) await out.jsonArray(watched(detailed(comparison, flags)));
  else if (flags.stat) await out.lines(statLines(watched(detailed(comparison, flags))));
  else if (!flags.patch)
    await out.lines(changeLines(watched(comparison.changes()), new Tally(), flags.fold === true));
  else if (process.stdout.isTTY) await out.lines(readableLines(watched(comparison.patch({ binary: false }))));
  else await out.stream<Buffer>(watched(comparison.patch()), (block) => block);
  return differs;
}
