import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import * as check from "../api/check.js";
import type { ImageFormat, ImportOptions, ImportResult } from "../api/images.js";
import { failure, invalid, quote } from "../errors.js";
import { meter } from "../platform/progress.js";
import { catchingStreamErrors } from "../platform/stream-errors.js";
import type { Storage } from "../store/storage.js";
import { importArchive } from "./archive/import.js";
import { importOciImage } from "./archive/oci/import.js";
import { filesInDirectory, isLayout } from "./archive/oci/layout.js";
import { selectImage } from "./archive/oci/select.js";
import { BLOCK, isHeader } from "./archive/tar/header.js";
import { asFork, destination } from "./destination.js";
import { isEncrypted, notEncrypted } from "./encryption/header.js";
import { keyText } from "./encryption/key.js";
import { NODE_CIPHERS } from "./encryption/node-ciphers.js";
import { asInputError, notAnImage } from "./errors.js";
import { isImage } from "./image/container.js";
import { decryptedStream } from "./image/decrypt.js";
import { importVarve } from "./image/import.js";
import { Input } from "./input.js";

const READ_BYTES = 1024 * 1024;

const OPTIONS = {
  ...check.LONG_CALL,
  format: check.oneOf("varve", "tar", "zip", "oci"),
  trusted: check.flag,
  to: destination,
  key: keyText,
  maxEntries: check.count,
  maxBytes: check.size,
  parent: check.ref,
  name: check.name,
  description: check.text,
  labels: check.pairs,
  tag: check.text,
  platform: check.rule(
    "os/architecture or os/architecture/variant",
    (value) => typeof value === "string" && /^[^/]+(\/[^/]+){1,2}$/.test(value),
  ),
};

const OPTIONS_BY_FORMAT: Record<ImageFormat, (keyof ImportOptions)[]> = {
  varve: [],
  tar: ["parent", "name", "description", "labels"],
  zip: ["parent", "name", "description", "labels"],
  oci: ["name", "description", "labels", "tag", "platform"],
};

async function importDirectory(storage: Storage, path: string, options: ImportOptions): Promise<ImportResult> {
  const { format = "oci" } = options;
  if (options.key !== undefined) throw notEncrypted(quote(path));
  if (format !== "oci") throw notAnImage(`${quote(path)} is a directory, and not a ${format} file`);
  const files = filesInDirectory(path);
  if (!(await isLayout(files))) throw notAnImage(`${quote(path)} is a directory, and not an OCI image layout`);
  check.usedBy(options, OPTIONS_BY_FORMAT, "oci");
  return asFork(storage, options, async () => importOciImage(storage, await selectImage(files, options), options));
}

async function importStream(
  storage: Storage,
  source: AsyncIterable<Uint8Array>,
  file: { path: string; size: number } | undefined,
  options: ImportOptions,
): Promise<ImportResult> {
  const input = new Input(source, options.signal, meter(options, "import", "bytes", file?.size));
  try {
    const checkOptions = (format: ImageFormat): void => check.usedBy(options, OPTIONS_BY_FORMAT, format);
    const start = await input.peek(BLOCK);
    // A tar begins with a name, which may look like anything.
    const looksLikeVarve = (isImage(start) || isEncrypted(start)) && !isHeader(start);
    if (!(options.format ? options.format === "varve" : looksLikeVarve)) {
      if (options.key !== undefined) throw notEncrypted("The input");
      const read = () => importArchive(storage, input, file?.path, options, checkOptions).catch(asInputError);
      return await asFork(storage, options, read);
    }
    if (!isImage(start) && !isEncrypted(start)) throw notAnImage("it does not start as a varve image does");
    checkOptions("varve");
    const plain = await decryptedStream(input, options.key, NODE_CIPHERS).catch(asInputError);
    return await importVarve(storage, plain ? new Input(plain, options.signal) : input, options);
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
    return importStream(storage, from, undefined, options);
  }
  check.pathOnHost(from, "from");
  const found = await stat(from).catch((error) => {
    throw failure(error, "read", from);
  });
  if (found.isDirectory()) return importDirectory(storage, from, options).catch(asInputError);
  const file = createReadStream(from, { highWaterMark: READ_BYTES });
  const regular = found.isFile() ? { path: from, size: found.size } : undefined;
  return catchingStreamErrors(file, () => importStream(storage, file, regular, options));
}
