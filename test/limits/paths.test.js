import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { unzipSync } from "fflate";
import { openImage } from "varve";
import { expect, onTestFinished, test } from "vitest";
import { project } from "../cli/run.js";
import { imageOf, importBytes, otherHost } from "../image/hosts.js";
import { needsRoot } from "../support/needs.js";
import { collect, sandbox, summary } from "../support/sandbox.js";
import { forged, nested, overLimit } from "./support.js";

const [NAME, LEVELS] = ["level", 1000];
const BOTTOM = `${NAME}/`.repeat(LEVELS);

/** Runs a command in the deepest directory, which no system call can name at once. */
function atBottom(root, command) {
  const half = `${NAME}/`.repeat(LEVELS / 2);
  const script = `mkdir -p ${half} && cd -P ${half} && mkdir -p ${half} && env -C ${half} sh -c '${command}'`;
  return execFileSync("sh", ["-c", script], { cwd: root, encoding: "utf8" });
}

const listing = (root) => atBottom(root, "stat -c %n:%h:%F *; cat file");
const FIRST = "file:2:regular file\nlink:1:symbolic link\ntwin:2:regular file\none\n";

async function deepWorkspace() {
  const place = await sandbox({}, { exclude: ["*.log"] });
  atBottom(place.ws.path, "echo one > file && ln file twin && ln -s file link");
  return { ...place, first: await place.ws.snapshot() };
}

test("a path 1,000 deep and longer than PATH_MAX is saved, compared, reverted and forked", async () => {
  const { root, store, ws, first } = await deepWorkspace();
  expect(BOTTOM.length).toBeGreaterThan(4096);
  atBottom(ws.path, "rm link && echo two > new");
  const changes = [`deleted ${BOTTOM}link`, `added ${BOTTOM}new`];
  expect(await summary(ws.changes())).toEqual(changes);
  const second = await ws.snapshot();
  expect(await summary(store.snapshots.diff(first.id, second.id))).toEqual(changes);
  expect((await ws.resolve(`${BOTTOM}file`)).from).toBe(first.id);

  await ws.revert(first.id, { paths: [`${BOTTOM}link`, `${BOTTOM}new`] });
  expect(listing(ws.path)).toBe(FIRST);

  const forks = [await store.workspaces.create({ from: first.id }), await ws.fork({ path: join(root, "copy") })];
  for (const { id, path } of forks) {
    expect(listing(path)).toBe(FIRST);
    await store.workspaces.destroy(id, { deleteFiles: true, discard: true });
    expect(fs.existsSync(path)).toBe(false);
  }
  await ws.revert(null);
  expect(fs.readdirSync(ws.path)).toEqual([]);
  await store.snapshots.remove(first.id);
  await store.gc({ thorough: true });
  expect((await store.verify({ full: true })).problems).toEqual([]);
});

test("such a path is forked, saved and reverted on the overlay driver", async (context) => {
  needsRoot(context);
  const { store, first } = await deepWorkspace();
  const ws = await store.workspaces.create({ from: first.id, driver: "overlay" });
  onTestFinished(() => store.workspaces.destroy(ws.id, { discard: true }));
  atBottom(ws.path, "echo two >> twin");
  const second = await ws.snapshot();
  expect(await summary(store.snapshots.layer(second.id))).toEqual([
    `modified ${BOTTOM}file`,
    `modified ${BOTTOM}twin`,
  ]);
  await ws.revert(first.id);
  expect(listing(ws.path)).toBe(FIRST);
});

test("such a path goes through every export and import", async () => {
  const { root, store, first } = await deepWorkspace();
  for (const format of ["varve", "tar", "oci"]) {
    const { snapshots } = await importBytes(await otherHost(), await imageOf(store, first.id, { format }));
    expect(snapshots[0].digest, format).toBe(first.digest);
  }
  const zip = unzipSync(await imageOf(store, first.id, { format: "zip" }));
  expect(Buffer.from(zip[`${BOTTOM}file`]).toString()).toBe("one\n");

  fs.writeFileSync(join(root, "image"), await imageOf(store, first.id));
  const image = await openImage(join(root, "image"));
  const view = await image.snapshots.view(first.id);
  expect(await collect(view.walk())).toHaveLength(LEVELS + 3);
  expect(String(await view.readFile(`${BOTTOM}twin`))).toBe("one\n");
  expect((await image.verify()).problems).toEqual([]);
  await image.close();
});

test("the command line compares a file past PATH_MAX, unsaved and saved", async () => {
  const { ws, varve } = await project();
  const half = `${"n".repeat(250)}/`.repeat(10);
  execFileSync("sh", ["-c", `mkdir -p ${half}${half} && cd -P ${half} && echo new > ${half}f`], { cwd: ws.path });
  expect(varve.ok("diff", "-p", "base")).toContain("\n+new\n");
  await ws.snapshot({ name: "next" });
  expect(varve.ok("diff", "-p", "base", "next")).toContain("\n+new\n");
});

test("a path that a zip cannot hold is refused by name", async () => {
  const store = await otherHost();
  await importBytes(
    store,
    forged((forge) => [nested(forge, 300, "n".repeat(255), [])]),
  );
  const { path } = await overLimit(imageOf(store, "s0", { format: "zip" }), "path", 65534);
  expect(path.split("/")).toHaveLength(256);
});

test("a workspace that is nested too deep is not reverted or forked, and can still be destroyed", async () => {
  const { root, store, ws } = await sandbox({ a: "a" });
  const { id } = await ws.snapshot();
  execFileSync("mkdir", ["-p", "d/".repeat(2049)], { cwd: ws.path });
  const calls = [() => ws.revert(id), () => ws.fork({ path: join(root, "copy") })];
  for (const call of calls) expect((await overLimit(call(), "depth", 2048)).path).toMatch(/^d(\/d){2047,}$/);
  await store.workspaces.destroy(ws.id, { deleteFiles: true, discard: true });
  expect(fs.readdirSync(root)).toEqual(["store"]);
});
