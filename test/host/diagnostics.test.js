import { spawnSync } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { exportImage, OPERATION_CHANNEL, openImage } from "varve";
import { expect, onTestFinished, test } from "vitest";
import { collect, refusal, sandbox, write } from "../support/sandbox.js";

function listen() {
  const events = [];
  const add = (event) => events.push(event);
  subscribe(OPERATION_CHANNEL, add);
  onTestFinished(() => void unsubscribe(OPERATION_CHANNEL, add));
  return events;
}

test("an operation is published with its workspace, duration, bytes and outcome, and nothing of its files", async () => {
  const { store, ws } = await sandbox({ "secret-name": "secret content" });
  const events = listen();
  const saved = await ws.snapshot({ description: "secret" });
  write(ws.path, { "secret-name": "" });
  const progress = [];
  await ws.revert(saved.id, { onProgress: ({ phase }) => progress.push(phase) });
  await refusal(ws.revert("secret"), "SNAPSHOT_NOT_FOUND");
  await refusal(ws.revert(saved.id, null), "INVALID_ARGUMENT");
  const fork = await store.workspaces.create({ name: "fork", from: saved.id });

  const common = { store: store.path, workspace: { id: ws.id, name: "main" }, durationMs: expect.any(Number) };
  const ok = { ...common, outcome: "ok", code: null };
  const failed = { ...common, operation: "workspace.revert", bytes: 0, outcome: "error" };
  expect(events).toEqual([
    { ...ok, operation: "workspace.snapshot", bytes: saved.storedBytes },
    { ...ok, operation: "workspace.revert", bytes: 14 },
    { ...failed, code: "SNAPSHOT_NOT_FOUND" },
    { ...failed, code: "INVALID_ARGUMENT" },
    { ...ok, operation: "workspaces.create", workspace: { id: fork.id, name: "fork" }, bytes: 14 },
  ]);
  expect(progress).toContain("write");
});

test("iterations and streams are published once, when they end or fail", async () => {
  const { root, store, ws } = await sandbox({ f: "12345" });
  const { id } = await ws.snapshot();
  const { bytes } = await exportImage(store, id, join(root, "image"));
  const [view, image] = [await store.snapshots.view(id), await openImage(join(root, "image"))];
  const events = listen();
  expect(await collect(store.snapshots.layer(id))).toHaveLength(1);
  await refusal(collect(store.snapshots.layer("none")), "SNAPSHOT_NOT_FOUND");
  for (const path of ["f", "none"]) {
    const stream = view.createReadStream(path);
    await Promise.allSettled([buffer(stream), new Promise((resolve) => stream.on("close", resolve))]);
  }
  await exportImage(store, id, join(root, "image"));
  await image.snapshots.list();
  await image.close();
  expect(events.map((event) => [event.operation, event.bytes, event.code])).toEqual([
    ["snapshots.layer", 0, null],
    ["snapshots.layer", 0, "SNAPSHOT_NOT_FOUND"],
    ["view.createReadStream", 5, null],
    ["view.createReadStream", 0, "PATH_NOT_FOUND"],
    ["exportImage", bytes, null],
    ["image.snapshots.list", 0, null],
    ["image.close", 0, null],
  ]);
});

test("VARVE_DEBUG=1 prints the operations on stderr", async () => {
  const { store, ws } = await sandbox({ f: "1" });
  const cli = fileURLToPath(new URL("../../dist/cli.cjs", import.meta.url));
  const { stdout, stderr } = spawnSync(process.execPath, [cli, "snapshot", "--json"], {
    cwd: ws.path,
    env: { ...process.env, VARVE_STORE: store.path, VARVE_DEBUG: "1" },
    encoding: "utf8",
  });
  expect(stderr).toMatch(
    new RegExp(
      `^varve: workspace.snapshot workspace=.*main.* ms=[\\d.]+ bytes=${JSON.parse(stdout).storedBytes} ok$`,
      "m",
    ),
  );
});
