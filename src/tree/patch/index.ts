/** A change as git sees it: its part of a patch, and the lines that it adds and deletes. */
import { createHash } from "node:crypto";
import type { Change, ChangesOptions, EntryInfo } from "../../api/files.js";
import { quote, VarveError } from "../../errors.js";
import type { ByteString } from "../../layers/encoding/bytes.js";
import { fromText, toText } from "../../layers/encoding/paths.js";
import type { ComparedSides, ReadFile } from "../comparison.js";
import { literal } from "./binary.js";
import { binaryNotice, type FilePair, gitMode, header, isRefusedByGit, textHeader } from "./header.js";
import { hunksBetween, hunkText } from "./hunks.js";

/** Larger files count as binary, so that memory stays bounded. */
const MAX_TEXT_BYTES = 16 * 1024 * 1024;
/** As in git, a file is binary if it has a NUL within this many bytes. */
const SNIFFED_BYTES = 8000;
/** The limit for a change's `patch` field, which is one string. */
const MAX_FIELD_BYTES = 128 * 1024 * 1024;
const NO_BLOB = "0".repeat(40);

const latin1 = (text: string): Buffer => Buffer.from(text, "latin1");

/**
 * Returns no pair for a change that git does not record, such as a directory or an mtime, and two pairs where a
 * file and a symlink replace each other.
 */
function pairsOf(change: Change): FilePair[] {
  const { path } = change;
  const [before = null, after = null] = [change.before, change.after].map((entry) =>
    gitMode(entry) ? entry : null,
  );
  if (before && after && before.type !== after.type) {
    return [
      { path, before, after: null },
      { path, before: null, after },
    ];
  }
  const pair = { path, before, after };
  return isRewritten(pair) || gitMode(before) !== gitMode(after) ? [pair] : [];
}

function isRewritten({ before, after }: FilePair): boolean {
  return before?.contentId !== after?.contentId || before?.target !== after?.target;
}

async function* contentOf(entry: EntryInfo | null, read: ReadFile): AsyncGenerator<Uint8Array> {
  if (entry?.target !== undefined) yield latin1(fromText(entry.target));
  else if (entry) yield* read(entry);
}

/** Undefined if either side is not text. */
async function textsOf(pair: FilePair, sides: ComparedSides): Promise<[string, string] | undefined> {
  if ([pair.before, pair.after].some((entry) => entry && entry.size > MAX_TEXT_BYTES)) return undefined;
  const texts = { before: "", after: "" };
  for (const side of ["before", "after"] as const) {
    for await (const block of contentOf(pair[side], sides[side])) {
      if (block.subarray(0, Math.max(0, SNIFFED_BYTES - texts[side].length)).includes(0)) return undefined;
      texts[side] += Buffer.from(block.buffer, block.byteOffset, block.length).toString("latin1");
    }
  }
  return [texts.before, texts.after];
}

async function blobId(
  entry: EntryInfo | null,
  blocks: Iterable<Uint8Array> | AsyncIterable<Uint8Array>,
): Promise<string> {
  if (!entry) return NO_BLOB;
  const hash = createHash("sha1").update(`blob ${entry.size}\0`);
  for await (const block of blocks) hash.update(block);
  return hash.digest("hex");
}

/** Each side is read twice, since its id comes first and it may be too large to keep. */
async function* binaryPatch(pair: FilePair, sides: ComparedSides): AsyncGenerator<Uint8Array> {
  const { before, after } = pair;
  const newId = await blobId(after, contentOf(after, sides.after));
  const oldId = await blobId(before, contentOf(before, sides.before));
  yield latin1(`${header(pair, [oldId, newId])}GIT binary patch\n`);
  yield* literal(after?.size ?? 0, contentOf(after, sides.after));
  // For `git apply --reverse`.
  yield* literal(before?.size ?? 0, contentOf(before, sides.before));
}

async function textPatch(pair: FilePair, [old, fresh]: [string, string]): Promise<Uint8Array> {
  const ids: [string, string] = [
    await blobId(pair.before, [latin1(old)]),
    await blobId(pair.after, [latin1(fresh)]),
  ];
  const hunks = hunksBetween(old, fresh).map(hunkText).join("");
  return latin1(header(pair, ids) + (hunks && textHeader(pair) + hunks));
}

export async function* patchOf(change: Change, sides: ComparedSides, binary: boolean): AsyncGenerator<Uint8Array> {
  for (const pair of pairsOf(change)) {
    if (isRefusedByGit(pair)) continue;
    if (!isRewritten(pair)) {
      yield latin1(header(pair));
      continue;
    }
    const texts = await textsOf(pair, sides);
    if (texts) yield await textPatch(pair, texts);
    else if (binary) yield* binaryPatch(pair, sides);
    else yield latin1(header(pair) + binaryNotice(pair));
  }
}

async function countLines(change: Change, sides: ComparedSides): Promise<Change["lines"]> {
  const counts = { added: 0, deleted: 0 };
  for (const pair of pairsOf(change).filter(isRewritten)) {
    const texts = await textsOf(pair, sides);
    if (!texts) return null;
    for (const line of hunksBetween(...texts).flatMap(({ lines }) => lines)) {
      if (line.startsWith("+")) counts.added++;
      else if (line.startsWith("-")) counts.deleted++;
    }
  }
  return counts;
}

async function patchText(change: Change, sides: ComparedSides): Promise<string> {
  const blocks: Uint8Array[] = [];
  let length = 0;
  for await (const block of patchOf(change, sides, true)) {
    blocks.push(block);
    length += block.length;
    if (length <= MAX_FIELD_BYTES) continue;
    const message = `The patch of ${quote(change.path)} is too large for one string. Exclude the file, or stream the patch.`;
    throw new VarveError("LIMIT_EXCEEDED", message, {
      limit: "read-file",
      max: MAX_FIELD_BYTES,
      path: change.path,
    });
  }
  return toText(Buffer.concat(blocks).toString("latin1") as ByteString);
}

export async function withDetails(
  change: Change,
  sides: ComparedSides,
  { lines, patch }: ChangesOptions,
): Promise<Change> {
  return {
    ...change,
    ...(lines && { lines: await countLines(change, sides) }),
    ...(patch && { patch: await patchText(change, sides) }),
  };
}
