import { execSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Forge } from "../format/second-implementation.js";
import { importBytes } from "../image/hosts.js";
import { mountTmpfs } from "../support/mounts.js";
import { refusal, sandbox, write } from "../support/sandbox.js";

/** A tmpfs keeps times and sizes that other filesystems clamp or refuse. */
async function onTmpfs(context, command, settings) {
  const { store, ws } = await sandbox({ a: "a" }, { path: join(mountTmpfs(context), "ws"), ...settings });
  const { id } = await ws.snapshot();
  write(ws.path, { "sub/work": "precious" });
  execSync(command, { cwd: ws.path });
  return { store, ws, id };
}

test.for([
  ["touch -d @5000000000000000 sub/f", "sub/f"],
  ["touch -d @-5000000000000000 sub/f", "sub/f"],
  ["touch -d @5000000000000000 sub", "sub"],
  ["ln -s work sub/f && touch -h -d @5000000000000000 sub/f", "sub/f"],
  ["truncate -s 9P sub/f", "sub/f"],
  ["truncate -s 5P sub/f sub/g", undefined],
  ["truncate -s 5P f g", undefined],
])("a number that could not be read back is refused, and nothing is lost: %s", async ([command, path], context) => {
  const { store, ws, id } = await onTmpfs(context, command);
  for (const call of [() => ws.snapshot(), () => ws.revert(id)]) {
    expect((await refusal(call(), "LIMIT_EXCEEDED")).details).toMatchObject({
      limit: "number",
      ...(path && { path }),
    });
  }
  expect(fs.readFileSync(join(ws.path, "sub/work"), "utf8")).toBe("precious");
  expect(await store.verify()).toEqual({ ok: true, problems: [] });
});

test("such a number fails nothing in an excluded file, nor do the furthest times that fit", async (context) => {
  const command = [
    "touch -d @5000000000000000 x1 && truncate -s 9P x2",
    "touch -d @4000000000000000 late && touch -d @-4000000000000000 early",
  ].join(" && ");
  const { store, ws, id } = await onTmpfs(context, command, { exclude: ["x*"] });
  expect((await ws.snapshot()).stats.files).toBe(4);
  await ws.revert(id);
  expect((await store.verify()).ok).toBe(true);
});

test("a directory at 2,048 names is captured while it is empty", async () => {
  const forge = new Forge();
  let tree = forge.directory([]);
  for (let i = 0; i < 2048; i++) tree = forge.directory([{ name: "d", type: "directory", mode: 0o755, tree }]);
  const { store } = await sandbox();
  const [{ id }] = (await importBytes(store, forge.image([forge.snapshot(tree)]))).snapshots;
  const ws = await store.workspaces.create({ from: id });
  expect((await ws.snapshot({ allowEmpty: true, rescan: true })).stats.entries).toBe(2048);
  const half = "d/".repeat(1024);
  for (const add of ["touch x", "rm x && mkdir x"]) {
    execSync(`cd -P ${half} && env -C ${half} sh -c '${add}'`, { cwd: ws.path });
    expect((await refusal(ws.snapshot(), "LIMIT_EXCEEDED")).details.limit).toBe("depth");
  }
});
