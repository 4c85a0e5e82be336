import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { needsPrograms } from "../support/needs.js";
import { sandbox } from "../support/sandbox.js";

test("a catalog that once could not be opened for writing does not stay read-only", async (context) => {
  needsPrograms(context, "strace");
  const { store, ws } = await sandbox({ a: "text" });
  const { id } = await ws.snapshot();
  const script = `
    import { openStore } from ${JSON.stringify(new URL("../../dist/index.js", import.meta.url))};
    await (await openStore(${JSON.stringify(store.path)})).templates.set("base", "${id}");`;
  const failOnce = [
    "-P",
    join(store.path, "catalog.db"),
    "-e",
    "trace=openat",
    "-e",
    "inject=openat:error=EIO:when=1",
  ];
  const { stderr } = spawnSync("strace", [...failOnce, process.execPath, "--input-type=module", "--eval", script]);
  expect(String(stderr)).toMatch(/O_RDWR.*INJECTED/);
  expect(await store.templates.list()).toEqual([{ name: "base", snapshot: id }]);
});
