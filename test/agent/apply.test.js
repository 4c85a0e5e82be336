import { expect, test } from "vitest";
import { refusal, write } from "../support/sandbox.js";
import { textIn, thread, toolsFor } from "./support.js";

test("a thread applies the work of its own forks, and of no other thread", async () => {
  const { root, store, ws, tools } = await thread({ a: "one\n" }, { include: ["apply"] });
  expect(toolsFor(store, "main").apply).toBeUndefined();
  await tools.save({ label: "base" });
  const [{ destinationThreadId: threadId }, sibling] = [await tools.fork({}), await tools.fork({})];
  write((await store.workspaces.get(threadId)).path, { a: "theirs\n", b: "new" });
  const { checkpointId } = await toolsFor(store, threadId).save({ label: "done" });

  const others = toolsFor(store, sibling.destinationThreadId, { include: ["apply"] });
  await refusal(others.apply({ threadId }), "WORKSPACE_NOT_FOUND");
  await refusal(others.apply({ checkpointId }), "SNAPSHOT_NOT_FOUND");
  await refusal(tools.apply({ threadId, onConflict: "both" }), "INVALID_ARGUMENT");

  write(ws.path, { a: "ours\n" });
  const { message } = await refusal(tools.apply({ threadId }), "APPLY_CONFLICT");
  expect(message).toContain('"a" (content)');
  expect(message).not.toContain(root);
  expect(await tools.apply({ threadId, onConflict: "ours" })).toEqual({
    checkpointId,
    changes: [{ path: "b", kind: "added" }],
    conflicts: [{ path: "a", reason: "content", resolution: "ours" }],
    truncated: false,
    totals: { added: 1, modified: 0, deleted: 0 },
    keptPaths: 0,
  });
  expect([textIn(ws, "a"), textIn(ws, "b")]).toEqual(["ours\n", "new"]);
});
