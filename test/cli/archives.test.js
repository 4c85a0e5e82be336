import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { needsPrograms } from "../support/needs.js";
import { write } from "../support/sandbox.js";
import { project } from "./run.js";

const FILES = { "a.txt": "one\n", "dist/out.js": "built\n" };

it("takes the format and the compression from the file's name, unless flags give them", async () => {
  const { root, varve } = await project(FILES);
  const written = (name, ...flags) => {
    const { format } = varve.json("export", "@", "-o", join(root, name), ...flags);
    return [format, readFileSync(join(root, name)).toString("hex", 0, 2)];
  };
  expect(written("a.tgz")).toEqual(["tar", "1f8b"]);
  expect(written("a.tar.zst")).toEqual(["tar", "28b5"]);
  expect(written("b.tar.gz", "--format", "tar")).toEqual(["tar", "1f8b"]);
  expect(written("c.tar", "--compression", "zstd")).toEqual(["tar", "28b5"]);
  expect(written("A.ZIP")).toEqual(["zip", "504b"]);
  expect(written("a.oci.tar")[0]).toBe("oci");
  expect(written("d.tar.gz", "--format", "varve")[0]).toBe("varve");
  varve.fails(2, "export", "@", "-o", "../a.tar.xz");
  expect(varve.fails(1, "export", "@", "-o", "../a.varve", "--state")).toContain("hint: The flag is --state");
});

it("exchanges a subtree and the state with tar, through pipes", async (context) => {
  needsPrograms(context, "tar");
  const { store, ws, base, varve } = await project(FILES);
  write(ws.statePath, { chat: "hello\n" });
  await ws.snapshot();
  expect(varve.shell("cd dist; varve export @ --subtree . --format tar -o - | tar -xOf -").stdout).toBe("built\n");
  expect(varve.shell("varve export @ --state --format tar -o - | tar -xOf -").stdout).toBe("hello\n");
  expect(varve.shell("tar -czf - a.txt | varve import - --parent @- --name t -m why -l a=b").status).toBe(0);
  expect(await store.snapshots.get("t")).toMatchObject({ parent: base.id, description: "why", labels: { a: "b" } });
});

it("exchanges an OCI layout as a directory", async () => {
  const { root, varve } = await project(FILES);
  varve.ok("export", "@", "-o", "../layout", "--directory", "--squash", "--tag", "v1");
  expect(existsSync(join(root, "layout/oci-layout"))).toBe(true);
  varve.fails(1, "import", "../layout", "--tag", "v2");
  const { snapshots } = varve.json("import", "../layout", "--tag", "v1");
  expect(varve.ok("cat", snapshots.at(-1).id, "dist/out.js")).toBe("built\n");
});

it("warns of what a format cannot hold", async () => {
  const { ws, varve } = await project(FILES);
  execFileSync("mkfifo", [join(ws.path, "pipe")]);
  await ws.snapshot();
  expect(varve.run("export", "@", "-o", "../a.zip").stderr).toMatch(
    /^warning: 1 path left out.*zip.*\n {2}pipe\n$/,
  );
});

it("imports a zip from a pipe, and warns of a tar without its end", async (context) => {
  needsPrograms(context, "tar", "zip");
  const { varve } = await project(FILES);
  expect(
    varve.shell("zip -qr - dist | varve import - --name z --parent @ && varve cat z dist/out.js").stdout,
  ).toMatch(/built\n$/);
  expect(varve.shell("tar -cf - a.txt | head -c 1024 | varve import -").stderr).toContain("no end blocks");
});
