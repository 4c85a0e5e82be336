import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import * as check from "../api/check.js";
import type { ImportOptions, ImportResult } from "../api/images.js";
import { failure, invalid } from "../errors.js";
import { meter } from "../platform/progress.js";
import type { Storage } from "../storage/storage.js";
import { IMAGE_MAGIC, isImage, notAnImage } from "./container.js";
import { Input } from "./input.js";
import { importVarve } from "./read-stream.js";

const READ_BYTES = 1024 * 1024;

const OPTIONS = {
  ...check.LONG_CALL,
  trusted: check.flag,
  maxEntries: check.count,
  maxBytes: check.size,
  parent: check.ref,
  name: check.name,
  description: check.text,
  labels: check.pairs,
  tag: check.text,
  platform: check.text,
};

export const USED_BY: Record<"varve" | "tar" | "oci", (keyof ImportOptions)[]> = {
  varve: [],
  tar: ["parent", "name", "description", "labels"],
  oci: ["name", "description", "labels", "tag", "platform"],
};

async function importStream(
  storage: Storage,
  source: AsyncIterable<Uint8Array>,
  size: number | null,
  options: ImportOptions,
): Promise<ImportResult> {
  const input = new Input(source, options.signal, meter(options, "import", "bytes", size));
  try {
    const start = await input.peek(IMAGE_MAGIC.length);
    if (!isImage(start)) throw notAnImage(start.length === 0 ? "it is empty" : "its format is unknown");
    check.usedBy(options, USED_BY, "varve");
    return await importVarve(storage, input, options);
  } finally {
    input.close();
  }
}

export async function importSnapshots(
  storage: Storage,
  from: string | AsyncIterable<Uint8Array>,
  options: ImportOptions,
): Promise<ImportResult> {
  check.options(options, OPTIONS);
  if (typeof from !== "string") {
    if (typeof from?.[Symbol.asyncIterator] !== "function")
      throw invalid("The input must be a path or a readable stream.");
    return importStream(storage, from, null, options);
  }
  check.hostPath(from, "The input");
  const found = await stat(from).catch((error) => {
    throw failure(error, "read", from);
  });
  return importStream(
    storage,
    createReadStream(from, { highWaterMark: READ_BYTES }),
    found.isFile() ? found.size : null,
    options,
  );
}
