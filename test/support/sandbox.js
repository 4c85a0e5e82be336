import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { openStore, VarveError } from "varve";
import { expect, onTestFinished } from "vitest";

/** The driver of the workspaces that tests make without naming one. vitest.config.js runs many files with each. */
export const DRIVER = process.env.VARVE_TEST_DRIVER ?? "directory";

/** Skips a test of how the directory driver works, as opposed to what every driver must do. */
export function directoryOnly(context) {
  if (DRIVER !== "directory") context.skip("about plain directories");
}

/** The mount points at or below a directory, in the order of their mounting. */
export function mountsIn(directory) {
  const table = existsSync("/proc/self/mountinfo") ? readFileSync("/proc/self/mountinfo", "utf8") : "";
  const decode = (field = "") =>
    field.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
  return table
    .split("\n")
    .map((line) => decode(line.split(" ")[4]))
    .filter((path) => `${path}/`.startsWith(`${directory}/`));
}

/** A directory of the test's own, unmounted and deleted afterwards. Clean-ups run in reverse, so it outlasts what is made in it. */
export function scratch() {
  const path = realpathSync(mkdtempSync(join(tmpdir(), "varve-test-")));
  onTestFinished(() => {
    for (const mount of mountsIn(path).reverse()) execFileSync("umount", ["--lazy", "--no-canonicalize", mount]);
    execFileSync("chmod", ["-R", "u+rwX", path]);
    execFileSync("rm", ["-rf", path]);
  });
  return path;
}

/** A store that is closed after the test. */
export async function open(path, options) {
  const store = await openStore(path, options);
  onTestFinished(() => store.close());
  const { create } = store.workspaces;
  if (DRIVER !== "directory")
    store.workspaces.create = (given = {}) => create(given && { driver: DRIVER, ...given });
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

/** Deletes a workspace's `path` or `statePath`, wherever its driver keeps the files. */
export function lose(ws, which = "path") {
  if (mountsIn(ws[which]).length > 0) {
    execFileSync("umount", [ws[which]]);
    rmSync(join(dirname(ws.statePath), "mounts"), { recursive: true });
  }
  rmSync(ws[which], { recursive: true });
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
