/** Unpacks xz and bzip2, which Node.js cannot, by running their programs as tar does. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { corrupt, errnoOf, failure, VarveError } from "../../errors.js";
import type { Blocks } from "../../platform/streams.js";

/** Twice the dictionary of `xz -9`. */
const MAX_XZ_MEMORY = 128 * 1024 * 1024;

const ARGUMENTS = { xz: ["-dc", `--memlimit-decompress=${MAX_XZ_MEMORY}`], bzip2: ["-dc"] };

type Program = keyof typeof ARGUMENTS;

function notStarted(program: Program, error: unknown): VarveError {
  if (errnoOf(error) !== "ENOENT") return failure(error, `run ${program}`);
  const message = `The input is compressed with ${program}, and that program is not on the PATH. Install it.`;
  return new VarveError("UNSUPPORTED", message, { reason: "format", format: program });
}

function failed(program: Program, complaint: string): VarveError {
  if (/memory usage limit/i.test(complaint)) {
    const message = `The input needs more than 128 MiB to unpack. Pipe it through "xz -dc".`;
    return new VarveError("LIMIT_EXCEEDED", message, { limit: "window", max: MAX_XZ_MEMORY });
  }
  return corrupt(/unexpected/i.test(complaint) ? "it is cut short" : `its ${program} data is broken`);
}

export async function* unpackWith(program: Program, source: Blocks): AsyncGenerator<Uint8Array> {
  // Both programs take options from the environment, and translate their messages.
  const child = spawn(program, ARGUMENTS[program], { env: { PATH: process.env.PATH } });
  await once(child, "spawn").catch((error) => {
    throw notStarted(program, error);
  });
  const closed = once(child, "close");
  const complaint = text(child.stderr).catch(() => "");
  let unread: VarveError | undefined;
  // A write fails if the program has ended, and its status then says why.
  pipeline(source, child.stdin).catch((error) => {
    if (error instanceof VarveError) unread = error;
    child.stdin.destroy();
  });
  try {
    yield* child.stdout;
    const [status] = await closed;
    if (unread) throw unread;
    if (status !== 0) throw failed(program, await complaint);
  } finally {
    child.kill();
  }
}
