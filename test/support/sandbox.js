import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { openStore, VarveError } from "varve";
import { expect, onTestFinished } from "vitest";

/** A directory of the test's own, deleted afterwards. Clean-ups run in reverse, so it outlasts what is made in it. */
export function scratch() {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "varve-test-")));
  onTestFinished(() => {
    execFileSync("chmod", ["-R", "u+rwX", path]);
    execFileSync("rm", ["-rf", path]);
  });
  return path;
}

/** A store that is closed after the test. */
export async function open(path, options) {
  const store = await openStore(path, options);
  onTestFinished(() => store.close());
  return store;
}

/** Writes files, given as `{ "a/b.txt": "text" }`. A path that ends in a slash is a directory. */
export function write(root, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(path.endsWith("/") ? join(root, path) : dirname(join(root, path)), { recursive: true });
    if (!path.endsWith("/")) writeFileSync(join(root, path), content);
  }
}

/** A new store with one workspace, named "main", that holds `files`. */
export async function sandbox(files = {}, { store: storeOptions, ...settings } = {}) {
  const root = scratch();
  const store = await open(join(root, "store"), storeOptions);
  const ws = await store.workspaces.create({ name: "main", path: join(root, "main"), ...settings });
  write(ws.path, files);
  return { root, store, ws };
}

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** Changes as `["added a", "deleted b"]`. */
export async function summary(changes) {
  return (await collect(changes)).map(({ kind, path }) => `${kind} ${path}`);
}

/** Expects a VarveError with this code, and returns it. */
export async function refusal(promise, code) {
  const error = await promise.then(
    () => expect.fail(`expected ${code}, but the call succeeded`),
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(VarveError);
  expect(error.code, error.message).toBe(code);
  return error;
}
