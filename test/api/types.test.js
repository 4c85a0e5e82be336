/** Compiles a host's TypeScript against the built declarations, and runs it. */
import { spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { ociConfigOf } from "varve";
import { expect, test } from "vitest";
import { scratch, write } from "../support/sandbox.js";

const PROJECT = fileURLToPath(new URL("../..", import.meta.url));

const PROGRAM = `
import { type Holder, ociConfigOf, openStore, type Store, VarveError } from "varve";

class HostError extends VarveError {
  hint = "";
}
const hintOf = (error: unknown): string => (error instanceof HostError ? error.hint : "");

function holdersIn(error: unknown): Holder[] {
  if (!(error instanceof VarveError) || error.code !== "SNAPSHOT_IN_USE") return [];
  // @ts-expect-error That is a detail of another code.
  const quota: number = error.details.quotaBytes;
  return error.details.holders;
}

let closed: Store;
{
  await using store = await openStore("store");
  closed = store;
  const ws = await store.workspaces.create({ config: { oci: { config: { Env: ["A=1"] } } } });
  const snapshot = await ws.snapshot({ allowEmpty: true });
  const env: string[] | null | undefined = ociConfigOf(snapshot)?.config?.Env;
  const holders = () => store.snapshots.remove(snapshot.id, { dryRun: true }).then(() => [], holdersIn);
  {
    await using view = await store.snapshots.view(snapshot.id);
    await using watcher = await ws.watch();
    await using writer = await ws.acquireWriter();
    await using run = await ws.start();
    console.log(env, (await ws.info()).status, (await holders()).some(({ kind }) => kind === "view"));
  }
  await ws.setDefault(null);
  console.log((await ws.info()).status, await holders());
}
await closed.gc().catch((error: VarveError) => console.log(error.details.reason, new HostError("IO", "").code));
`;

test("await using ends stores, views, leases, runs and watchers, and an error's code narrows its details", () => {
  const cwd = scratch();
  const compilerOptions = {
    strict: true,
    target: "es2022",
    module: "nodenext",
    types: ["node"],
    skipLibCheck: true,
  };
  write(cwd, { "main.mts": PROGRAM, "tsconfig.json": JSON.stringify({ compilerOptions }) });
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(PROJECT, join(cwd, "node_modules/varve"));
  symlinkSync(join(PROJECT, "node_modules/@types"), join(cwd, "node_modules/@types"));
  const run = (program, ...args) => {
    const { stdout, stderr } = spawnSync(program, args, { cwd, encoding: "utf8" });
    return stdout + stderr;
  };
  expect(run(join(PROJECT, "node_modules/.bin/tsc"))).toBe("");
  expect(run(process.execPath, "main.mjs")).toBe("[ 'A=1' ] running true\nstopped []\nclosed IO\n");
});

test("ociConfigOf leaves out the fields that lack their type", () => {
  const oci = { os: 1, author: "me", other: [], config: { Env: "A=1", Cmd: null, Labels: { a: "b" } } };
  expect(ociConfigOf({ config: { oci } })).toEqual({
    author: "me",
    other: [],
    config: { Cmd: null, Labels: { a: "b" } },
  });
  expect([null, [], { oci: "x" }].map((config) => ociConfigOf({ config }))).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});
