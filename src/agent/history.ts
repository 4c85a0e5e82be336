/**
 * The optional list, diff and revert tools. Their results are limited in size, since they go into a model's
 * context.
 */
import type { Change, ChangeCounts } from "../index.js";
import { checkpointField, pathField } from "./schema.js";
import { choose } from "./thread.js";
import type { Definition } from "./tool.js";
import type { ChangeList, DiffTool, ListTool, RevertTool } from "./types.js";

const MAX_ITEMS = 100;
const MAX_JSON_BYTES = 16 * 1024;

type Sequence<Item> = Iterable<Item> | AsyncIterable<Item>;

/** Returns the first items that fit the limits. It consumes the whole sequence, which may be counting totals. */
export async function bounded<Item>(all: Sequence<Item>): Promise<[items: Item[], truncated: boolean]> {
  const items: Item[] = [];
  let bytes = 0;
  let truncated = false;
  for await (const item of all) {
    if (truncated) continue;
    bytes += Buffer.byteLength(JSON.stringify(item)) + 1;
    truncated = items.length === MAX_ITEMS || bytes > MAX_JSON_BYTES;
    if (!truncated) items.push(item);
  }
  return [items, truncated];
}

/** Returns the start of a patch, in whole lines. The rest of the patch is never generated. */
async function boundedPatch(stream: AsyncIterable<Buffer>): Promise<{ patch: string; patchTruncated: boolean }> {
  const fits = (text: string): boolean => Buffer.byteLength(JSON.stringify(text)) <= MAX_JSON_BYTES;
  let bytes = Buffer.alloc(0);
  for await (const block of stream) {
    bytes = Buffer.concat([bytes, block.subarray(0, MAX_JSON_BYTES)]);
    if (bytes.length >= MAX_JSON_BYTES) break;
  }
  let patch = bytes.toString();
  const patchTruncated = !fits(patch);
  while (!fits(patch)) patch = patch.slice(0, patch.lastIndexOf("\n", patch.length * 0.95) + 1);
  return { patch, patchTruncated };
}

/** Omits the contents of added and deleted directories, so that one `node_modules` cannot fill the whole list. */
async function* outermost(
  changes: AsyncIterable<Change>,
  totals: ChangeCounts,
  asked = "",
): AsyncGenerator<ChangeList["changes"][number]> {
  const depthAsked = asked.split("/").filter((name) => name !== "" && name !== ".").length;
  let whole: string | undefined;
  for await (const { path, kind, leftOut } of changes) {
    totals[kind]++;
    if (whole !== undefined && path.startsWith(whole)) continue;
    // The requested directory is always expanded. Otherwise there would be no way to list its contents.
    whole = kind !== "modified" && path.split("/").length > depthAsked ? `${path}/` : undefined;
    yield { path, kind, ...(leftOut && { leftOut }) };
  }
}

export const list: Definition<ListTool> = {
  name: "list_sandbox_snapshots",
  description:
    "List this thread's checkpoints, newest first. The sandbox's files are based on the active one; " +
    "the origin is the one that the thread started from.",
  fields: {
    before: { ...checkpointField("To continue a truncated list, pass its last checkpointId."), optional: true },
  },
  async run({ before }, { thread }) {
    const all = await thread.checkpoints();
    const { active, origin } = await thread.workspace.info();
    const older = before === undefined ? all : all.slice(0, all.indexOf(choose(all, before)));
    const [checkpoints, truncated] = await bounded(
      older.reverse().map(({ id, name, createdAt }) => ({
        checkpointId: id,
        label: name,
        createdAt,
        active: id === active,
        origin: id === origin,
      })),
    );
    return { checkpoints, truncated };
  },
};

export const diff: Definition<DiffTool> = {
  name: "diff_sandbox_snapshots",
  description:
    "List the paths that were added, modified or deleted between two checkpoints, or since one. " +
    "A directory that was added or deleted whole is listed once, and totals counts all that is in it. " +
    "To see into it, or if the list is truncated, give a path. " +
    "A deleted path with leftOut is still there, but is no longer saved.",
  fields: {
    from: { ...checkpointField("The earlier checkpoint. Default: the latest."), optional: true },
    to: {
      ...checkpointField("The later checkpoint. Default: the sandbox's files as they are now."),
      optional: true,
    },
    path: { ...pathField("Only this file or directory."), optional: true },
    format: {
      description: 'With "patch", the lines that changed are given too, as a git patch. Default: "names".',
      maxLength: 5,
      rule: { pattern: /^(names|patch)$/, expected: '"names" or "patch"' },
      optional: true,
    },
  },
  run({ from, to, path, format }, { thread, signal }) {
    const options = { paths: path === undefined ? undefined : [path], signal };
    const compare = async (a: string, b: string | null): ReturnType<DiffTool["execute"]> => {
      const all =
        b === null
          ? thread.workspace.changes({ ...options, since: a })
          : thread.store.snapshots.diff(a, b, options);
      const totals = { added: 0, modified: 0, deleted: 0 };
      const [changes, truncated] = await bounded(outermost(all, totals, path));
      const listed = { from: a, to: b, changes, truncated, totals };
      if (format !== "patch") return listed;
      const readable = { ...options, binary: false };
      const stream =
        b === null
          ? thread.workspace.patch({ ...readable, since: a })
          : thread.store.snapshots.patch(a, b, readable);
      return { ...listed, ...(await boundedPatch(stream)) };
    };
    return thread.withView(from, (a) =>
      to === undefined ? compare(a.snapshot, null) : thread.withView(to, (b) => compare(a.snapshot, b.snapshot)),
    );
  },
};

export const revert: Definition<RevertTool> = {
  name: "revert_sandbox_snapshot",
  description:
    "Restore the sandbox's files to a checkpoint. Unsaved changes are discarded: save first to keep them. " +
    "All checkpoints stay. keptPaths counts the paths that still differ, because checkpoints do not cover them.",
  fields: {
    checkpointId: checkpointField("The checkpoint to go back to."),
    path: { ...pathField("Restore only this file or directory."), optional: true },
  },
  run: ({ checkpointId, path }, { thread, signal, options: { writer, freeze, thaw, state } }) =>
    thread.withView(checkpointId, async ({ snapshot }) => {
      const paths = path === undefined ? undefined : [path];
      const done = await thread.workspace.revert(snapshot, { paths, writer, freeze, thaw, state, signal });
      // The state directory belongs to the host, so the model is not told about it.
      const inFiles = ({ area }: { area: string }): boolean => area === "files";
      const [changes, truncated] = await bounded(
        done.changes.filter(inFiles).map(({ path, kind }) => ({ path, kind })),
      );
      const keptPaths = done.kept.filter(inFiles).length;
      return { checkpointId: snapshot, changes, truncated, totals: done.totals.files, keptPaths };
    }),
};
