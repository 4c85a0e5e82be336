// Writes the fixtures of format 2, in test/format/fixtures/2. They stand for what users have stored, so once that format
// is released they are never made again: a test that fails on them has found a bug. A new format gets a folder of its own.
// Usage, as root and with minio and zstd on the PATH: npm run fixtures
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { GetObjectCommand, ListObjectsV2Command } from "@aws-sdk/client-s3";
import { exportImage, generateKey, importImage, openStore } from "varve";
import { openRemote } from "varve/s3";
import { RECORDS, SETTINGS, TREES } from "../test/format/fixtures/1/contents.js";
import { NOTES, PASSPHRASE, REPOSITORY, RETENTION, STEP } from "../test/format/fixtures/2/contents.js";
import { Forge } from "../test/format/second-implementation.js";
import { forgeSnapshot, plant, readingOf } from "../test/format/trees.js";
import { readDisk } from "../test/support/disk.js";
import { startMinio } from "../test/support/minio.js";

const OUTPUT = fileURLToPath(new URL("../test/format/fixtures/2", import.meta.url));
assert(!fs.existsSync(join(OUTPUT, "facts.json")), `${OUTPUT} is frozen. Give a new format its own folder.`);
// A run that failed may have left images, which an export does not overwrite.
for (const name of fs.readdirSync(OUTPUT)) if (name.endsWith(".varve")) fs.rmSync(join(OUTPUT, name));
const root = fs.mkdtempSync("/tmp/varve-format-2-");
const facts = { snapshots: {}, workspaces: {}, key: generateKey() };

// Every later test meets the store in another boot than this one. So shall a test that runs today.
const { readFileSync } = fs;
fs.readFileSync = (path, ...rest) =>
  path === "/proc/sys/kernel/random/boot_id"
    ? "00000000-0000-4000-8000-000000000001\n"
    : readFileSync(path, ...rest);
syncBuiltinESMExports();
const open = (name) => openStore(join(root, name), { threads: 0, autoPrune: false });

/** Git keeps no empty directory, owner, time or xattr, so a directory goes into one file. */
function pack(name) {
  const flags = ["--format=posix", "--numeric-owner", "--xattrs", "--xattrs-include=*", "--sort=name"];
  const tar = execFileSync("tar", ["-c", ...flags, "."], { cwd: join(root, name), maxBuffer: 2 ** 30 });
  execFileSync("zstd", ["-19", "--force", "-o", join(OUTPUT, `${name}.tar.zst`)], { input: tar });
}

function packStore(name) {
  // It is noise that is never read, and is made again when it is missed.
  fs.rmSync(join(root, name, "reserve"), { recursive: true, force: true });
  pack(name);
}

function fill(ws, { files, state }) {
  for (const [path, tree] of [
    [ws.path, files],
    [ws.statePath, state],
  ]) {
    plant(path, tree);
    assert.deepEqual(readDisk(path), readingOf(tree));
  }
}

/** The digest is the second implementation's, which the library must agree with. */
function note(key, { id, createdAt, workspace, digest }) {
  assert.equal(digest, forgeSnapshot(TREES[key]).digest);
  facts.snapshots[key] = { id, digest, createdAt, workspace };
  return id;
}

async function create(store, options) {
  const ws = await store.workspaces.create(options);
  facts.workspaces[ws.name] = { id: ws.id, createdAt: (await ws.info()).createdAt };
  return ws;
}

async function importSmall(store) {
  const forge = new Forge();
  const fields = {
    id: "1".repeat(32),
    name: "imported",
    ancestors: ["a".repeat(32)],
    createdAt: 1_400_000_000_000,
  };
  const image = forge.image([forgeSnapshot(TREES.imported, fields, forge)]);
  return note("imported", (await importImage(store, ReadableStream.from([image]))).snapshots[0]);
}

async function writeHistory(store, remote) {
  const ws = await create(store, { name: "main", path: join(root, "main"), ...SETTINGS });
  facts.workspaces.main.path = ws.path;
  async function save(key, options) {
    fill(ws, TREES[key]);
    for (const name of ["excluded.log", "ignored.tmp", "too-large"]) fs.writeFileSync(join(ws.path, name), "x");
    fs.truncateSync(join(ws.path, "too-large"), SETTINGS.maxFileSize + 1);
    return note(key, await ws.snapshot(options));
  }
  const editable = ({ name, description, labels }) => ({ name, description, labels });
  const base = await save("base", editable(RECORDS.base));
  const removed = await save("removed");
  const edit = await save("edit", { name: "as-taken" });
  await store.snapshots.update(edit, editable(RECORDS.edit));
  await ws.revert(base, { undo: false });
  const branch = await save("branch");

  await remote.push(store, base, { tag: "team/stable" });
  await remote.push(store, removed, { tag: "dropped" });
  await remote.push(store, edit, { tag: "latest" });
  await remote.tags.remove("dropped");
  await remote.remove(removed);
  await remote.gc({ thorough: true, grace: 0 });
  await remote.push(store, branch);

  await store.snapshots.remove(removed);
  await store.templates.set("golden", base);
  await ws.setDefault(base);
  fill(ws, TREES.undone);
  facts.undoPoint = (await ws.revert(edit)).undoPoint;
  await exportImage(store, [base, edit, branch], join(OUTPUT, "whole.varve"));
  await exportImage(store, edit, join(OUTPUT, "thin.varve"), { since: base });
}

/** The workspace "main" with its history, in images and on remotes, each plain and encrypted. */
async function writeMoves(store, minio) {
  await exportImage(store, "main@", join(OUTPUT, "history.varve"), { history: true });
  await exportImage(store, "main@", join(OUTPUT, "encrypted.varve"), {
    history: true,
    key: [facts.key, PASSPHRASE],
  });
  for (const [name, key] of [["history-remote"], ["encrypted-remote", facts.key]]) {
    const remote = await openRemote(`s3://${minio.bucket}/${name}`, { ...minio.options, key });
    await remote.push(store, "main@", { history: true, tag: "team/latest" });
    if (key) await remote.keys.add(PASSPHRASE);
    // So that there is a live set with a history in it, and a tombstone.
    await remote.gc({ thorough: true, grace: 0 });
    await remote.remove((await remote.push(store, facts.snapshots.branch.id)).id);
    await remote.close();
  }
}

/** A retention policy that is due, a repository, a path to relocate, and an apply over unsaved work. */
async function writeAgentStore() {
  const store = await open("agent-store");
  const ws = await store.workspaces.create({
    name: "agent",
    exclude: [".git"],
    retention: RETENTION,
    undoMaxAge: SETTINGS.undoMaxAge,
  });
  const put = ({ path }, name, text) => fs.writeFileSync(join(path, name), text);
  for (const name of ["objects", "refs/heads"]) fs.mkdirSync(join(ws.path, ".git", name), { recursive: true });
  put(ws, ".git/HEAD", `ref: refs/heads/${REPOSITORY.branch}\n`);
  put(ws, `.git/refs/heads/${REPOSITORY.branch}`, `${REPOSITORY.commit}\n`);
  fs.symlinkSync(join(ws.path, "notes"), join(ws.path, "link"));
  facts.steps = {};
  for (const [step, notes] of Object.entries({ old: "", last: NOTES.saved })) {
    put(ws, "notes", notes);
    facts.steps[step] = (await ws.snapshot({ labels: STEP })).id;
  }
  const fork = await store.workspaces.create({ name: "fork", from: facts.steps.last });
  put(fork, "notes", NOTES.forked);
  facts.forked = (await fork.snapshot({ name: "forked" })).id;
  put(ws, "notes", NOTES.unsaved);
  await ws.apply("forked");
  await store.close();
  packStore("agent-store");
}

async function writeStore(remote, minio) {
  const store = await open("store");
  await writeHistory(store, remote);
  await writeMoves(store, minio);
  const from = await importSmall(store);
  fill(await create(store, { name: "live", from }), TREES.live);
  const paused = await create(store, { name: "paused", from });
  fill(paused, TREES.paused);
  await paused.pause();
  // So that the pause is the only copy.
  fs.rmSync(paused.path, { recursive: true });
  plant(paused.statePath, {});
  await store.gc({ thorough: true });
  await store.close();
  packStore("store");
}

/** A store of its own, since only root can unpack an upper directory. */
async function writeOverlayStore() {
  const store = await open("overlay-store");
  const ws = await create(store, {
    name: "overlay",
    from: await importSmall(store),
    driver: "overlay",
    state: false,
  });
  try {
    fill(ws, TREES.overlay);
  } finally {
    await store.close();
    execFileSync("umount", [ws.path]);
  }
  packStore("overlay-store");
}

async function pushMany(remote) {
  const store = await open("other-store");
  const ws = await store.workspaces.create();
  fill(ws, TREES.many);
  await remote.push(store, note("many", await ws.snapshot({ name: "many" })));
  await store.close();
}

async function download({ client, bucket: Bucket }) {
  for (const { Key } of (await client.send(new ListObjectsV2Command({ Bucket }))).Contents) {
    const { Body } = await client.send(new GetObjectCommand({ Bucket, Key }));
    fs.mkdirSync(dirname(join(root, Key)), { recursive: true });
    fs.writeFileSync(join(root, Key), await Body.transformToByteArray());
  }
}

const minio = await startMinio();
try {
  const remote = await openRemote(`s3://${minio.bucket}/remote`, minio.options);
  await writeStore(remote, minio);
  await writeAgentStore();
  await writeOverlayStore();
  await pushMany(remote);
  await remote.close();
  await download(minio);
  for (const name of ["remote", "history-remote", "encrypted-remote"]) pack(name);
  fs.writeFileSync(join(OUTPUT, "facts.json"), `${JSON.stringify(facts, null, 2)}\n`);
  // An export is private, and the tests also run as another user.
  for (const name of fs.readdirSync(OUTPUT)) fs.chmodSync(join(OUTPUT, name), 0o644);
} finally {
  await minio.stop();
  fs.rmSync(root, { recursive: true });
}
