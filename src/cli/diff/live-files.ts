import { constants } from "node:fs";
import { lstat, open, realpath } from "node:fs/promises";
import { dirname, join } from "node:path";
import { textToBytes, VarveError } from "../../index.js";

const { O_RDONLY, O_NOFOLLOW, O_NONBLOCK } = constants;
/** What `node:fs` can open on Linux. */
const MAX_PATH_BYTES = 4095;

/**
 * Reads a file that a scan has just found, of at most `maxBytes`. A sandbox may have swapped it since, or a directory
 * above it, for a symlink or a FIFO: then nothing is read.
 */
export async function readLiveFile(root: string, path: string, maxBytes: number): Promise<Buffer> {
  const [file, parent] = [textToBytes(join(root, path)), textToBytes(dirname(join(root, path)))];
  if (file.length > MAX_PATH_BYTES) {
    const message = `The path of "${path}" is too long to read in the workspace. Take a snapshot, and compare that.`;
    throw new VarveError("LIMIT_EXCEEDED", message, { limit: "path", max: MAX_PATH_BYTES, path });
  }
  const changed = (): VarveError =>
    new VarveError(
      "IO",
      `"${path}" changed while it was being compared. Try again.`,
      { path },
      { retryable: true },
    );
  const isInPlace = async (): Promise<boolean> => parent.equals(await realpath(parent, "buffer"));

  if (!(await isInPlace()) || !(await lstat(file)).isFile()) throw changed();
  const handle = await open(file, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  try {
    const opened = await handle.stat();
    if (!opened.isFile() || opened.size > maxBytes || !(await isInPlace())) throw changed();
    const named = await lstat(file);
    if (named.dev !== opened.dev || named.ino !== opened.ino) throw changed();
    return await handle.readFile();
  } finally {
    await handle.close();
  }
}
