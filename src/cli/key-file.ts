/** Reads a key or a passphrase from a file. No error names the file, since what was typed may be the key itself. */
import { closeSync, openSync, readSync } from "node:fs";
import { CliError } from "./failure.js";

const MAX_BYTES = 64 * 1024;

function readStart(path: string): Buffer {
  const [descriptor, buffer] = [openSync(path, "r"), Buffer.alloc(MAX_BYTES)];
  try {
    let filled = 0;
    for (let count = -1; count !== 0 && filled < MAX_BYTES; filled += count)
      count = readSync(descriptor, buffer, filled, MAX_BYTES - filled, null);
    return buffer.subarray(0, filled);
  } finally {
    closeSync(descriptor);
  }
}

/** `source` is the flag, variable or argument that names the file. */
export function readKeyFile(path: string, source: string): string {
  let bytes: Buffer;
  try {
    bytes = readStart(path);
  } catch (error) {
    const { code: errno } = error as NodeJS.ErrnoException;
    throw new CliError("IO", `Cannot read the key file that ${source} names (${errno}).`, {
      details: { errno },
      hint: 'Give the name of a file, not the key itself. "varve key generate -o FILE" makes one.',
    });
  }
  // Some editors and shells on Windows save UTF-16.
  const text = bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf16le" : "utf8");
  if (text.trim() !== "" && !/[\0\ufffd]/.test(text)) return text;
  throw new CliError("INVALID_ARGUMENT", `The key file that ${source} names is empty, or is not text.`, {
    hint: 'Write a passphrase in it, or make a key with "varve key generate -o FILE".',
  });
}
