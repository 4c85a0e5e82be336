/** A workspace that moves to another host in an image, with its history. */
import { chmodSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Forge } from "../format/second-implementation.js";
import { refusal, sandbox, scratch, write } from "../support/sandbox.js";
import { contentsOf, imageOf, importBytes, otherHost } from "./hosts.js";

const idsOf = (snapshots) => snapshots.map(({ id }) => id);

async function chain(settings, files) {
  const made = await sandbox(files, settings);
  const ids = [];
  for (const turn of "012") {
    write(made.ws.path, { turn });
    ids.push((await made.ws.snapshot()).id);
  }
  return { ...made, ids };
}

test("an export with history becomes a workspace that owns it, with its selections", async () => {
  const { store, ws, ids } = await chain({ labels: { user: "7" }, ignoreFile: ".ignore" }, { ".ignore": "*.log" });
  await ws.setDefault(ids[2]);
  await ws.revert(ids[1]);
  const host = await otherHost();
  const { workspace } = await importBytes(host, await imageOf(store, "main@", { history: true }), {
    to: scratch(),
  });
  expect(workspace).toMatchObject({
    active: ids[1],
    default: ids[2],
    labels: { user: "7" },
    ignoreFile: ".ignore",
    exclude: [],
  });
  expect(readFileSync(join(workspace.path, "turn"), "utf8")).toBe("1");
  expect(idsOf(await host.snapshots.list({ workspace: workspace.id }))).toEqual(ids);
});

test("a thin export with history has only the ancestors after its base", async () => {
  const { store, ids } = await chain();
  const host = await otherHost();
  await importBytes(host, await imageOf(store, ids[0]));
  const { snapshots } = await importBytes(host, await imageOf(store, ids[2], { history: true, since: ids[0] }));
  expect(snapshots).toMatchObject([{ id: ids[1], parent: ids[0] }, { id: ids[2] }]);
});

test.for(["varve", "tar"])("a %s import without history becomes a fork of its snapshot", async (format) => {
  const { store, ids } = await chain({ labels: { user: "7" } });
  const [host, bytes, taken] = [await otherHost(), await imageOf(store, ids[2], { format }), scratch()];
  write(taken, { mine: "mine" });
  await refusal(importBytes(host, bytes, { to: taken }), "INVALID_ARGUMENT");
  expect(await host.snapshots.list()).toEqual([]);
  const { workspace, snapshots } = await importBytes(host, bytes, { to: { name: "box" } });
  expect(workspace).toMatchObject({ name: "box", origin: snapshots[0].id });
  expect([workspace.labels, await host.snapshots.list({ workspace: "box" })]).toEqual([{}, []]);
  expect(readFileSync(join(workspace.path, "turn"), "utf8")).toBe("2");
});

test("an ignore file on the host stays there, and its rules still hold", async () => {
  const outside = scratch();
  write(outside, { ignore: ".env\n" });
  const { store } = await chain({ ignoreFile: join(outside, "ignore"), exclude: ["*.log"] });
  const bytes = await imageOf(store, "main@", { history: true });
  expect(bytes.includes(outside)).toBe(false);
  const { workspace } = await importBytes(await otherHost(), bytes, { to: {} });
  expect(workspace).toMatchObject({ ignoreFile: null, exclude: [".env", "*.log"] });
});

test("a history can name no host path, turn on nothing unsafe, and select or take no snapshot of the store's", async () => {
  const { store, ws, ids } = await chain();
  const settings = {
    exclude: [],
    ignoreFile: null,
    maxFileSize: null,
    labels: {},
    config: null,
    requireStopped: false,
  };
  const forged = (more, workspace) => {
    const forge = new Forge();
    const snapshot = forge.snapshot(forge.directory([]), { workspace: ws.id });
    const claimed = {
      id: ws.id,
      default: ids[0],
      origin: ids[1],
      settings: { ...settings, ...more },
      ...workspace,
    };
    return forge.image([snapshot], { version: 2, history: { tip: snapshot.id, workspace: claimed } });
  };
  const before = await contentsOf(store);
  for (const bytes of [
    ...["/etc/hostname", "../outside", "a/../../outside", "."].map((ignoreFile) => forged({ ignoreFile })),
    ...[{ autoDelete: "default" }, { undoLimit: 0 }, { trusted: true }, { compat: {} }].map((more) => forged(more)),
    ...[{ path: "/tmp" }, { name: "main" }, { driver: "overlay" }].map((more) => forged({}, more)),
  ])
    await refusal(importBytes(store, bytes, { to: {} }), "INVALID_IMAGE");
  expect(await contentsOf(store)).toEqual(before);

  const { workspace } = await importBytes(store, forged(), { to: {} });
  expect(workspace).toMatchObject({ default: null, origin: null });
  expect(idsOf(await store.snapshots.list({ workspace: ws.id }))).toEqual(ids);

  // The agent tools of a workspace can apply whatever is labelled as its fork.
  const labels = { forkedFrom: ws.id, team: "blue" };
  const labelsAfter = async (options) => (await importBytes(store, forged({ labels }), options)).workspace.labels;
  expect(await labelsAfter({ to: {} })).toEqual({ team: "blue" });
  expect(await labelsAfter({ to: {}, trusted: true })).toEqual(labels);
});

test("an untrusted image cannot open its workspace's directory to other users' writes", async () => {
  const { store, ws } = await sandbox({ file: "text" });
  chmodSync(ws.path, 0o6777);
  const image = await imageOf(store, (await ws.snapshot()).id);
  const modeOf = ({ path }) => statSync(path).mode & 0o7777;
  const host = await otherHost();
  const { workspace } = await importBytes(host, image, { to: join(scratch(), "new") });
  expect(modeOf(workspace)).toBe(0o755);
  await (await host.workspaces.get(workspace.id)).revert(workspace.active);
  expect(modeOf(workspace)).toBe(0o755);
  const trusted = await importBytes(await otherHost(), image, { to: join(scratch(), "new"), trusted: true });
  expect(modeOf(trusted.workspace)).toBe(0o6777);
});
