import { execFileSync } from "node:child_process";
import { appendFileSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { exportImage } from "varve";
import { expect, test } from "vitest";
import { project } from "../cli/run.js";
import { refusal, write } from "../support/sandbox.js";

test.for(["varve", "tar", "zip", "oci"])(
  "a %s export replaces only an export, unless it is forced",
  async (format) => {
    const { root, store } = await project();
    const send = (name, more) => exportImage(store, "base", join(root, name), { format, ...more });
    write(root, { notes: "mine", empty: "" });
    symlinkSync("notes", join(root, "link"));
    execFileSync("tar", ["-cf", "backup.tar", "notes"], { cwd: root });
    for (const name of ["notes", "link", "backup.tar"]) {
      const before = readFileSync(join(root, name));
      expect((await refusal(send(name), "INVALID_ARGUMENT")).details.reason).toBe("not-an-export");
      expect(readFileSync(join(root, name))).toEqual(before);
    }
    await send("empty");
    await send("notes", { force: true });
    await send("notes");
  },
);

test("an archive that has been changed since it was exported is no export", async () => {
  const { root, store } = await project();
  const send = () => exportImage(store, "base", join(root, "out"), { format: "tar" });
  await send();
  appendFileSync(join(root, "out"), "more");
  await refusal(send(), "INVALID_ARGUMENT");
});

test("a file that appears during the export stays", async () => {
  const { root, store } = await project();
  const path = join(root, "out");
  const onProgress = () => writeFileSync(path, "mine");
  await refusal(exportImage(store, "base", path, { format: "tar", onProgress }), "INVALID_ARGUMENT");
  expect([readFileSync(path, "utf8"), readdirSync(root).sort()]).toEqual(["mine", ["main", "out", "store"]]);
});

test("not even force replaces a file of the store", async () => {
  const { store } = await project();
  await refusal(exportImage(store, "base", join(store.path, "catalog.db"), { force: true }), "INVALID_ARGUMENT");
  expect((await store.verify()).ok).toBe(true);
});

test("the command line asks for --force", async () => {
  const { varve } = await project();
  expect(varve.fails(1, "export", "base", "-o", "a.txt")).toContain("--force");
  varve.ok("export", "base", "-o", "a.txt", "--force");
  varve.ok("verify", "--image", "a.txt");
});
