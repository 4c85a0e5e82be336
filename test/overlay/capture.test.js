/** A snapshot of an overlay looks only at what was touched, and must still be all that the mount shows. */
import { renameSync } from "node:fs";
import { join } from "node:path";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import { readDisk, readSnapshot, setXattr, texts } from "../support/disk.js";
import { mountTmpfs } from "../support/mounts.js";
import { open, summary } from "../support/sandbox.js";
import { faithfulSnapshot, forked, inUserNamespace, mountOf, realRootOnly, sh } from "./support.js";

const TREE = `
  mkdir -p d/e/deep other far/away; echo old > d/e/old; echo deep > d/e/deep/f; echo top > top; echo x > other/x
  echo shared > d/one; ln d/one other/two; ln d/one far/away/three; ln -s top link; ln link other/link; mkfifo pipe`;

/** Each is a series of scripts, with a snapshot after every one. */
const HISTORIES = {
  "a deleted file and directory": ["rm top; rm -r d/e"],
  "a directory that is deleted and made again": ["rm -r d/e; mkdir d/e", "echo new > d/e/new"],
  "the same, with a snapshot in between": ["rm -r d", "mkdir -p d/e"],
  "a file that comes and goes, which leaves no whiteout": ["echo f > f; echo g > d/e/g", "rm f d/e/g"],
  "a directory that comes and goes": ["mkdir -p n/m; echo f > n/m/f", "rm n/m/f", "rm -r n"],
  "a file that becomes a directory, and back": ["rm top; mkdir top; echo in > top/in", "rm -r top; echo top > top"],
  "a renamed directory": ["mv d/e moved", "echo more >> moved/deep/f; rm moved/old", "mv moved d/e"],
  "two directories that trade places": ["mv d t; mv other d; mv t other", "rm d/x"],
  "a directory moved out of one that is then deleted": ["mv d/e/deep kept; rm -r d"],
  "changes to metadata alone": ["chmod 600 top; chmod 700 d/e; touch -d 2001-02-03 d/e/old; touch -h link"],
  "a write to one name of a hard-linked file": ["echo more >> other/two", "echo again >> far/away/three"],
  "a write through a name that is then deleted": ["echo more >> other/two; rm other/two"],
  "the first name of a group deleted": ["rm d/one", "rm far/away/three"],
  "a group that loses a member with its directory": ["rm -r d"],
  "a group whose member moves with its directory": ["mv far a"],
  "a new name for a group": ["ln other/two a", "rm a"],
  "a hard-linked symlink": ["touch -h -d 2002-03-04 other/link", "rm link"],
  "a file opened for writing and left as it was": [": >> top"],
};

test.for(Object.keys(HISTORIES))("snapshots, forks and copies follow the mount: %s", async (name, context) => {
  const { root, store, ws, fork } = await forked(context, TREE);
  const mount = mountOf(ws);
  for (const script of HISTORIES[name]) {
    sh(ws.path, script);
    const shown = readDisk(ws.path);
    const copy = await ws.fork();
    expect(readDisk(copy.path)).toEqual(shown);
    const saved = await faithfulSnapshot(store, ws);
    expect((await copy.snapshot()).digest).toBe(saved.digest);
    expect(await summary(ws.changes())).toEqual([]);
    expect(readDisk((await fork(saved.id)).path)).toEqual(shown);
    expect(readDisk((await fork(saved.id, { driver: "directory" })).path)).toEqual(shown);
  }
  expect(mountOf(ws)).toBe(mount);
  // An import holds the markers of hard links to the rules.
  await exportImage(store, (await ws.info()).active, join(root, "image"));
  await importImage(await open(join(root, "other-store")), join(root, "image"));
});

test("a new name for a lower file is saved as one, whatever inode numbers the mount shows", async (context) => {
  const { store, ws } = await forked(context, TREE);
  sh(ws.path, "ln top d/top");
  const copy = await ws.fork();
  for (const each of [ws, copy])
    expect((await readSnapshot(store, (await each.snapshot()).id)).top.hardLink).toBe("d/top");
});

test("it reports what programs can rely on, and that is so", async (context) => {
  const { ws } = await forked(context, TREE);
  const { capabilities, driver, mounted } = await ws.info();
  expect({ driver, mounted }).toEqual({ driver: "overlay", mounted: true });
  expect(capabilities).toEqual({ renamesDirectories: !inUserNamespace, keepsHardLinks: !inUserNamespace });
  sh(ws.path, "echo more >> d/one");
  expect(texts(readDisk(ws.path))["other/two"]).toBe(capabilities.keepsHardLinks ? "shared\nmore\n" : "shared\n");
  const rename = () => renameSync(join(ws.path, "d"), join(ws.path, "renamed"));
  if (capabilities.renamesDirectories) rename();
  else expect(rename).toThrow("EXDEV");
});

test("a snapshot looks at what was touched, and reads only what has changed since the last", async (context) => {
  const { ws } = await forked(
    context,
    "for d in a b c d e; do mkdir $d; for f in $(seq 60); do echo $f > $d/$f; done; done",
  );
  const costOf = async (script) => {
    sh(ws.path, script);
    const done = { scan: 0, read: 0 };
    await ws.snapshot({ onProgress: ({ phase, done: count }) => (done[phase] = Math.max(done[phase], count)) });
    return done;
  };
  expect(await costOf("echo twelve bytes > a/1")).toEqual({ scan: 2, read: 13 });
  // The first file may have been too young to be trusted.
  await ws.snapshot();
  expect(await costOf("echo six > b/2")).toEqual({ scan: 4, read: 4 });
});

test("a live layer that is merged with its snapshot, and the gc after it, lose nothing", async (context) => {
  const { store, plain, base, ws } = await forked(context, TREE);
  await store.workspaces.destroy(plain.id, { deleteFiles: true });
  sh(ws.path, "echo new > new; rm top");
  const shown = readDisk(ws.path);
  const first = await ws.snapshot();
  expect((await store.snapshots.remove(base.id)).outcome).toBe("merged-into-child");
  expect((await store.snapshots.remove(first.id)).outcome).toBe("merged-into-live");
  await store.gc({ thorough: true, cacheBytes: 0 });
  expect(readDisk(ws.path)).toEqual(shown);
  expect((await faithfulSnapshot(store, ws)).digest).toBe(first.digest);
  expect(await store.verify({ full: true })).toMatchObject({ ok: true });
});

test("new rules apply to files that lie untouched below, and so does dropping them", async (context) => {
  const { store, ws } = await forked(context, TREE);
  const shown = readDisk(ws.path);
  await ws.update({ exclude: ["deep/", "two"] });
  for (let round = 0; round < 2; round++) {
    const paths = Object.keys(await readSnapshot(store, (await ws.snapshot()).id));
    expect(paths).toEqual(Object.keys(shown).filter((path) => !/deep|two/.test(path)));
  }
  await ws.update({ exclude: [] });
  await faithfulSnapshot(store, ws);
});

test("a mount on an untouched directory is skipped", async (context) => {
  const { store, ws } = await forked(context, TREE);
  mountTmpfs(context, { at: join(ws.path, "d/e/deep") });
  const saved = await ws.snapshot();
  expect(saved.skipped).toEqual([{ path: "d/e/deep", area: "files", reason: "mount" }]);
  expect(Object.keys(await readSnapshot(store, saved.id))).not.toContain("d/e/deep/f");
});

test("what overlayfs would take as an instruction is withheld, reported and carried forward", async (context) => {
  const { root, store, plain, fork } = await forked(
    context,
    "mkdir d secret; echo kept > d/kept; echo s > secret/s",
  );
  const marks = inUserNamespace ? "user.overlay." : "trusted.overlay.";
  sh(plain.path, "mkdir lure; echo new > d/new; : > d/empty; mknod d/zero c 0 0");
  setXattr(join(plain.path, "d"), `${marks}opaque`, "y");
  setXattr(join(plain.path, "lure"), `${marks}redirect`, "/secret");
  setXattr(join(plain.path, "d/new"), `${marks}metacopy`, "");
  setXattr(join(plain.path, "d/empty"), `${marks}whiteout`, "");
  const saved = await plain.snapshot();
  await exportImage(store, saved.id, join(root, "image"));
  const other = await open(join(root, "other-store"));
  await importImage(other, join(root, "image"), { trusted: true });

  // Over the cached layer of its parent, and by itself.
  for (const ws of [await fork(saved.id), await other.workspaces.create({ from: saved.id, driver: "overlay" })]) {
    const shown = readDisk(ws.path);
    expect(texts(shown)).toEqual({ "d/empty": "", "d/kept": "kept\n", "d/new": "new\n", "secret/s": "s\n" });
    expect(Object.values(shown).flatMap(({ xattrs }) => Object.keys(xattrs))).toEqual([]);
    const unapplied = (await ws.unapplied()).map(({ path, fields }) => `${path} ${fields}`);
    expect(unapplied.sort()).toEqual(["d xattrs", "d/empty xattrs", "d/new xattrs", "d/zero entry", "lure xattrs"]);
    sh(ws.path, ": >> d/new; : >> d/kept");
    expect((await ws.snapshot()).digest).toBe(saved.digest);
    expect((await (await ws.fork()).snapshot()).digest).toBe(saved.digest);
  }
});

test("an untrusted snapshot gets no privileges from a layer that a trusted one has cached", async (context) => {
  realRootOnly(context);
  const { root, store, base, ws } = await forked(
    context,
    "echo x > su; chmod 4755 su; mknod null c 1 3; echo y > plain",
  );
  await exportImage(store, base.id, join(root, "same.tar"), { format: "tar" });
  const [imported] = (await importImage(store, join(root, "same.tar"))).snapshots;
  const untrusted = await store.workspaces.create({ from: imported.id, driver: "overlay" });
  expect(readDisk(ws.path)).toMatchObject({ su: { mode: 0o4755 }, null: { type: "char-device" } });
  expect(readDisk(untrusted.path).su.mode).toBe(0o755);
  expect(readDisk(untrusted.path).null).toBeUndefined();
  sh(untrusted.path, "echo more >> plain");
  const later = await store.workspaces.create({ from: (await untrusted.snapshot()).id, driver: "overlay" });
  expect(readDisk(later.path).su.mode).toBe(0o755);
});
