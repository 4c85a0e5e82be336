import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, expect, it, onTestFinished } from "vitest";
import { pack, thisTarget } from "../../scripts/pack.js";
import { startMinio } from "../support/minio.js";
import { needs, needsPrograms } from "../support/needs.js";
import { scratch, write } from "../support/sandbox.js";

const PROJECT = fileURLToPath(new URL("../..", import.meta.url));
const readJson = (path) => JSON.parse(fs.readFileSync(path, "utf8"));
const manifest = readJson(join(PROJECT, "package.json"));
const locked = Object.entries(readJson(join(PROJECT, "package-lock.json")).packages).filter(([path]) => path);

function run(cwd, program, ...args) {
  return execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" });
}

const packs = fs.mkdtempSync(join(tmpdir(), "varve-test-"));
afterAll(() => fs.rmSync(packs, { recursive: true }));
/** Laid out as a release is, but with this machine's addon alone. */
const tarball = pack(packs);

/** An empty project with the package unpacked in it. Only its declared dependencies and `extras` can be found. */
function install(...extras) {
  const root = scratch();
  const home = join(root, "node_modules", "varve");
  fs.mkdirSync(home, { recursive: true });
  run(home, "tar", "-xzf", tarball, "--strip-components=1");
  for (const name of [...Object.keys(manifest.dependencies), ...extras]) {
    const link = join(root, "node_modules", name);
    fs.mkdirSync(dirname(link), { recursive: true });
    fs.symlinkSync(join(PROJECT, "node_modules", name), link);
  }
  return { root, home };
}

/** Large enough that its check goes to the workers. */
const LARGE = randomBytes(48 << 20);

it("the installed library snapshots, forks, and verifies on worker threads", () => {
  const { root } = install();
  write(root, {
    "project/large": LARGE,
    "main.mjs": `
      import { openStore } from "varve";
      let workers = 0;
      process.on("worker", () => workers++);
      const store = await openStore("store", { threads: 2 });
      const workspace = await store.workspaces.create({ path: "project" });
      await store.workspaces.create({ from: (await workspace.snapshot()).id, path: "fork" });
      const { ok } = await store.verify({ full: true });
      await store.close();
      console.log(String(ok), String(workers));`,
  });
  expect(run(root, process.execPath, "main.mjs")).toBe("true 2\n");
  expect(fs.readFileSync(join(root, "fork/large")).equals(LARGE)).toBe(true);
});

it("the installed command snapshots and forks", () => {
  const { root, home } = install();
  write(root, { "project/large": LARGE });
  const varve = (...args) =>
    run(join(root, "project"), join(home, manifest.bin.varve), "--store", join(root, "store"), ...args);
  expect(varve("--version")).toContain(manifest.version);
  varve("init", ".");
  varve("snapshot", "first");
  varve("fork", "first", "--to", "../fork");
  expect(fs.readFileSync(join(root, "fork/large")).equals(LARGE)).toBe(true);
});

/** What `openStore` throws in an installed project, once `before` has run. */
function failureToOpen(root, before = "") {
  write(root, {
    "main.mjs": `
      import fs from "node:fs";
      import { syncBuiltinESMExports } from "node:module";
      import { openStore } from "varve";
      ${before}
      syncBuiltinESMExports();
      const error = await openStore("store").catch((error) => error);
      console.log(JSON.stringify({ code: error.code, message: error.message, ...error.details }));`,
  });
  return JSON.parse(run(root, "sh", "-c", 'ulimit -n 256 && exec "$0" main.mjs', process.execPath));
}

const pretend = (name, value) => `Object.defineProperty(process, "${name}", { value: "${value}" });`;
const missingAddon = (addon, text) => ({
  code: "UNSUPPORTED",
  reason: "missing-addon",
  addon,
  message: expect.stringContaining(text),
});

/** Puts a copy of better-sqlite3 that has no addon in place of the link to it. */
function unbuildSqlite(root) {
  const copy = join(root, "node_modules/better-sqlite3");
  fs.unlinkSync(copy);
  const filter = (path) => !/\/(build|deps|prebuilds)$/.test(path);
  fs.cpSync(join(PROJECT, "node_modules/better-sqlite3"), copy, { recursive: true, filter });
  return copy;
}

it("says how to build better-sqlite3, if its install script has not run", () => {
  const { root } = install("bindings", "file-uri-to-path");
  unbuildSqlite(root);
  expect(failureToOpen(root)).toEqual(missingAddon("better-sqlite3", "npm rebuild"));
});

it("refuses a better-sqlite3 that would crash Node.js 20", () => {
  const { root } = install();
  write(unbuildSqlite(root), { "package.json": '{ "version": "13.2.0" }' });
  const onNode20 = 'Object.defineProperty(process.versions, "node", { value: "20.19.0" });';
  expect(failureToOpen(root, onNode20)).toEqual(missingAddon("better-sqlite3", "needs Node.js 22"));
});

it.each([
  ["missing", (path) => fs.rmSync(path)],
  ["damaged", (path) => fs.writeFileSync(path, "no library")],
])("says so, and makes no store, if its own addon is %s", (_, spoil) => {
  const { root, home } = install();
  spoil(join(home, `dist/prebuilt/${thisTarget()}.node`));
  expect(failureToOpen(root)).toEqual(missingAddon("varve", thisTarget()));
  expect(fs.existsSync(join(root, "store"))).toBe(false);
});

it("looks for the addon of its system, processor and C library, and refuses Windows", (context) => {
  needs(context, thisTarget().endsWith("glibc"), "glibc, to pretend otherwise");
  const { root } = install();
  const onMusl = `
    const { readFileSync } = fs;
    fs.readFileSync = (path, ...rest) =>
      path === "/proc/self/maps" ? "7f00-7f14 r--p 0 08:01 7 /lib/ld-musl-x86_64.so.1" : readFileSync(path, ...rest);`;
  expect(failureToOpen(root, onMusl)).toEqual(missingAddon("varve", `linux-${process.arch}-musl`));
  expect(failureToOpen(root, pretend("arch", "s390x"))).toEqual(missingAddon("varve", "linux-s390x-glibc"));
  expect(failureToOpen(root, pretend("platform", "darwin"))).toEqual(
    missingAddon("varve", `darwin-${process.arch}`),
  );
  expect(failureToOpen(root, pretend("platform", "win32"))).toMatchObject({
    code: "UNSUPPORTED",
    reason: "platform",
  });
});

it.each(["prebuilt", "built from source"])(
  "does not take a lack of descriptors for a missing addon: %s",
  (kind) => {
    const { root, home } = install();
    if (kind !== "prebuilt") fs.copyFileSync(join(PROJECT, "dist/varve.node"), join(home, "dist/varve.node"));
    const useThemUp = 'process.stdout; try { for (;;) fs.openSync("/dev/null"); } catch {}';
    expect(JSON.stringify(failureToOpen(root, useThemUp))).toContain("EMFILE");
  },
);

it("the package holds the licence of the zstd that its addon contains", () => {
  expect(fs.readFileSync(join(install().home, "dist/licenses/zstd.txt"), "utf8")).toContain(
    "For Zstandard software",
  );
});

it("the installed agent tools need no other package, and the command says what mcp lacks", () => {
  const { root, home } = install();
  write(root, {
    "project/a.json": "{}",
    "main.mjs": `
      import { openStore, VarveError } from "varve";
      import { createSnapshotTools } from "varve/agent";
      const store = await openStore("store");
      await store.workspaces.create({ name: "main", path: "project" });
      const [save, fork, read] = createSnapshotTools(store, { threadId: "main" });
      const error = await fork.execute({}).catch((error) => error);
      const { checkpointId } = await save.execute({ label: "first" });
      const { mediaType } = await read.execute({ checkpointId, path: "a.json" });
      console.log(mediaType, String(error instanceof VarveError));`,
  });
  expect(run(root, process.execPath, "main.mjs")).toBe("application/json true\n");
  const stderr = expect.stringMatching(
    /^error: .* is not installed.*\nhint: .*npm install @modelcontextprotocol\/sdk/,
  );
  expect(() => run(root, join(home, manifest.bin.varve), "--store", "store", "-w", "main", "mcp")).toThrow(
    expect.objectContaining({ status: 1, stdout: "", stderr }),
  );
});

it("the installed remote pushes from one store and pulls into another", async (context) => {
  needsPrograms(context, "minio");
  const minio = await startMinio();
  onTestFinished(minio.stop);
  const { root } = install();
  write(root, {
    "project/a.txt": "carried",
    "main.mjs": `
      import { openStore } from "varve";
      import { openRemote } from "varve/s3";
      const [here, there] = [await openStore("here"), await openStore("there")];
      const remote = await openRemote("${minio.url()}", ${JSON.stringify(minio.options)});
      const { id } = await (await here.workspaces.create({ path: "project" })).snapshot();
      await remote.push(here, id);
      await remote.pull(there, id);
      await there.workspaces.create({ from: id, path: "fork" });
      await remote.close();`,
  });
  run(root, process.execPath, "main.mjs");
  expect(fs.readFileSync(join(root, "fork/a.txt"), "utf8")).toBe("carried");
});

/** What a strict compiler says of a program. Each line that expects an error shows that a type is not `any`. */
function typeErrors(root, program, ...flags) {
  write(root, { "main.mts": program });
  const options = ["--noEmit", "--strict", "--module", "nodenext", "--target", "es2023", "--types", "node"];
  const tsc = join(PROJECT, "node_modules/.bin/tsc");
  const { status, stdout } = spawnSync(tsc, [...options, ...flags, "main.mts"], { cwd: root, encoding: "utf8" });
  return { status, stdout };
}

it("the installed types of every entry check a strict program, and need no types but Node's", () => {
  const program = `
    import { openStore, type Snapshot } from "varve";
    import { createSnapshotTools, type SavedCheckpoint } from "varve/agent";
    import { openRemote, type PushResult } from "varve/s3";
    const store = await openStore("store");
    const snapshot: Snapshot = await store.snapshots.get("first");
    // @ts-expect-error
    const files: string = snapshot.stats.files;
    const [save] = createSnapshotTools(store, { threadId: "main", onForked: ({ workspace }) => workspace.start() });
    const saved: SavedCheckpoint = await save.execute({ label: "first" });
    // @ts-expect-error
    await save.execute({ label: "first", threadId: "other" });
    const remote = await openRemote("s3://bucket/prefix");
    const pushed: PushResult = await remote.push(store, saved.checkpointId, { tag: "latest" });
    // @ts-expect-error
    await remote.pull(pushed.id);`;
  expect(typeErrors(install("@types/node").root, program)).toEqual({ status: 0, stdout: "" });
});

it("the installed agent tools fit the types of TanStack AI and the Vercel AI SDK", () => {
  const program = `
    import { chat } from "@tanstack/ai";
    import { fakeText } from "@tanstack/ai/testing";
    import { generateText } from "ai";
    import { MockLanguageModelV3 } from "ai/test";
    import { openStore } from "varve";
    import { createSnapshotTools } from "varve/agent";
    const [threadId, adapter, model] = ["main", fakeText(), new MockLanguageModelV3()];
    const tools = createSnapshotTools(await openStore("store"), { threadId, include: ["list", "diff", "revert"] });
    chat({ adapter, threadId, messages: [], tools });
    generateText({ model, prompt: "", tools: Object.fromEntries(tools.map((tool) => [tool.name, tool])) });
    const { staticToolResults } = await generateText({ model, prompt: "", tools: { save: tools[0] } });
    const id: string = staticToolResults[0].output.checkpointId;
    // @ts-expect-error
    const label: number = staticToolResults[0].input.label;
    // @ts-expect-error
    generateText({ model, prompt: "", tools });`;
  const { root } = install("@types/node", "@tanstack/ai", "ai");
  expect(typeErrors(root, program, "--skipLibCheck")).toEqual({ status: 0, stdout: "" });
});

it("the lock file ties no package to a download address", () => {
  expect(locked.filter(([, { resolved }]) => resolved).map(([path]) => path)).toEqual([]);
});

it("allowScripts names exactly the required packages that build on install", () => {
  const building = locked.filter(([, { hasInstallScript, optional }]) => hasInstallScript && !optional);
  const names = building.map(([path]) => path.split("node_modules/").at(-1));
  expect(names.sort()).toEqual(Object.keys(manifest.allowScripts).sort());
});
