import { createHash } from "node:crypto";
import { extname } from "node:path/posix";
import { lookup } from "mrmime";
import type { EntryInfo, View } from "../index.js";
import { ToolError, toolError } from "./errors.js";
import { checkpointField, pathField } from "./schema.js";
import type { Definition } from "./tool.js";
import type { ArtifactTool } from "./types.js";

/** A sandbox can create a terabyte sparse file for free, and hashing it would take the host a long time. */
const MAX_HASHED_BYTES = 4 * 2 ** 30;
const SNIFFED_BYTES = 4096;
/** These extensions are registered for video and XML, but in a sandbox they are usually TypeScript and Rust. */
const ALSO_SOURCE_CODE = [".ts", ".mts", ".rs"];

function isText(start: Uint8Array): boolean {
  // Decode as a stream, so that a character cut off at the end of the sample does not count as invalid.
  return !/[\0\ufffd]/.test(new TextDecoder().decode(start, { stream: true }));
}

async function mediaTypeOf(view: View, { path, name }: EntryInfo): Promise<string> {
  const extension = extname(name).toLowerCase();
  const known = lookup(extension);
  const registered = typeof known === "string" ? known : undefined;
  if (registered && !ALSO_SOURCE_CODE.includes(extension)) return registered;
  if (isText(await view.readFile(path, { end: SNIFFED_BYTES - 1 }))) return "text/plain";
  return registered ?? "application/octet-stream";
}

async function hashOf(view: View, { path, size, contentId }: EntryInfo, signal?: AbortSignal): Promise<string> {
  if (size > MAX_HASHED_BYTES) return contentId as string;
  const hash = createHash("sha256");
  for await (const block of view.createReadStream(path)) {
    if (signal?.aborted) throw toolError("ABORTED", signal.reason);
    hash.update(block);
  }
  return `sha256:${hash.digest("hex")}`;
}

export const artifact: Definition<ArtifactTool> = {
  name: "read_sandbox_snapshot_artifact",
  description:
    "Describe one file of a saved checkpoint, so that the host can hand it to the user: " +
    "its name, size, media type and hash. It does not return the file's content.",
  fields: {
    checkpointId: checkpointField("The checkpoint that holds the file."),
    path: pathField('The file, from the sandbox\'s root, such as "out/report.pdf".'),
  },
  run: (input, { thread, signal }) =>
    thread.withView(input.checkpointId, async (view) => {
      const entry = await view.stat(input.path);
      const { path, name, size, type } = entry;
      if (type !== "file")
        throw new ToolError("INVALID_ARGUMENT", `That path is a ${type}. Name a file.`, { reason: "not-a-file" });
      const mediaType = await mediaTypeOf(view, entry);
      return { checkpointId: view.snapshot, path, name, size, mediaType, hash: await hashOf(view, entry, signal) };
    }),
};
