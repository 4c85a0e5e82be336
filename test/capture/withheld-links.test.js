import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { linksIn } from "../archive/support.js";
import { imageOf, importBytes, otherHost } from "../image/hosts.js";
import { directory, forged } from "../limits/support.js";
import { readSnapshot } from "../support/disk.js";
import { write } from "../support/sandbox.js";

test("a group of devices that were withheld is marked anew as its members go", async () => {
  const store = await otherHost();
  const device = { name: "null", type: "char-device", major: 1, minor: 3, link: "a/null" };
  await importBytes(
    store,
    forged((f) => [[..."abc"].map((name) => directory(name, f.directory([device])))]),
  );
  const ws = await store.workspaces.create({ from: "s0" });
  async function linksAfter(change) {
    change();
    const { id } = await ws.snapshot();
    await importBytes(await otherHost(), await imageOf(store, id));
    return linksIn(await readSnapshot(store, id));
  }
  const remove = (name) => () => fs.rmSync(join(ws.path, name), { recursive: true });
  expect(await linksAfter(remove("a"))).toEqual({ "b/null": "b/null", "c/null": "b/null" });
  expect(await linksAfter(() => write(ws.path, { "c/x": "" }))).toEqual({ "b/null": "b/null", "c/null": "b/null" });
  expect(await linksAfter(remove("b"))).toEqual({});
  expect(await linksAfter(() => write(ws.path, { "c/y": "" }))).toEqual({});
});
