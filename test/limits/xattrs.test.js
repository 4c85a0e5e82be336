import { join } from "node:path";
import { expect, test } from "vitest";
import { setXattr } from "../support/disk.js";
import { mountTmpfs } from "../support/mounts.js";
import { sandbox } from "../support/sandbox.js";
import { MiB, overLimit } from "./support.js";

test("a file with too much in its xattrs is refused by name", async (context) => {
  const { ws } = await sandbox({ "d/f": "" }, { path: join(mountTmpfs(context), "ws") });
  for (let i = 0; i < 16; i++) setXattr(join(ws.path, "d/f"), `trusted.${i}`, "v".repeat(65536));
  expect((await overLimit(ws.snapshot(), "xattr", MiB)).path).toBe("d/f");
});
