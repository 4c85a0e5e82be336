import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { needsPrograms } from "../support/needs.js";
import { write } from "../support/sandbox.js";
import { project, short } from "./run.js";

/** base holds `big`, and next changes a.txt. `away` is the command line of a host with no store yet. */
async function twoSnapshots() {
  const big = randomBytes(2 ** 20);
  const made = await project({ "a.txt": "one\n", big }, { config: { token: "t" } });
  write(made.ws.path, { "a.txt": "two\n" });
  const next = await made.ws.snapshot({ name: "next" });
  const away = made.varve.in(made.root).with({ VARVE_STORE: join(made.root, "away") });
  return { ...made, big, next, away, image: join(made.root, "out.varve") };
}

function flipMiddleByte(path) {
  const bytes = readFileSync(path);
  bytes[bytes.length >> 1] ^= 1;
  writeFileSync(path, bytes);
}

it("carries a snapshot through a pipe to a new store, with the records on standard error", async () => {
  const { root, next, big, varve, away } = await twoSnapshots();
  const { stdout, stderr } = varve.shell("varve --json export @ -o - 2>../record | varve --store ../away import -");
  expect(JSON.parse(readFileSync(join(root, "record"), "utf8"))).toMatchObject({
    format: "varve",
    snapshots: [next.id],
  });
  expect(stdout).toContain(`varve fork ${short(next)}`);
  expect(stderr).toBe("");
  away.ok("fork", "next", "--to", "fork");
  expect(readFileSync(join(root, "fork/big")).equals(big)).toBe(true);

  const failed = varve.run("--json", "export", "nope", "-o", "-");
  expect([failed.status, failed.stdout, JSON.parse(failed.stderr).error.code]).toEqual([
    1,
    "",
    "SNAPSHOT_NOT_FOUND",
  ]);
});

it("warns about --trusted only if something is withheld, also if a layer inherits it", async () => {
  const { ws, varve, away } = await twoSnapshots();
  const carry = (ref, ...flags) => {
    varve.ok("export", ref, "-o", "../out");
    const { status, stderr } = away.run("import", "out", ...flags);
    expect(status).toBe(0);
    return stderr;
  };
  write(ws.path, { "shared/": "" });
  chmodSync(join(ws.path, "shared"), 0o2775);
  await ws.snapshot({ name: "harmless" });
  expect(carry("harmless")).toBe("");
  chmodSync(join(ws.path, "a.txt"), 0o4755);
  await ws.snapshot({ name: "setuid" });
  expect(carry("setuid", "--trusted")).toBe("");
  write(ws.path, { more: "more" });
  await ws.snapshot({ name: "child" });
  expect(carry("child")).toMatch(/^warning: Without --trusted.*setuid.*a\.txt/);
  expect(carry("child")).toBe("");
});

it("passes on --since, --no-config, --trusted and the limits", async () => {
  const { root, image, varve, away } = await twoSnapshots();
  varve.ok("export", "base", "-o", image, "--no-config");
  expect(varve.json("export", "@", "--since", "@-", "-o", "../thin").bytes).toBeLessThan(2 ** 14);
  expect(away.fails(1, "import", "missing")).toContain("no file");
  expect(existsSync(join(root, "away"))).toBe(false);
  expect(away.fails(1, "import", "thin")).toContain("hint: Import the base first");
  expect(away.fails(1, "import", image, "--max-bytes", "1kB")).toContain("LIMIT_EXCEEDED");
  const trusted = away.run("--json", "import", image, "--trusted");
  expect([trusted.stderr, JSON.parse(trusted.stdout).snapshots]).toMatchObject([
    "",
    [{ trusted: true, config: null }],
  ]);
  expect(away.ok("import", "thin")).toContain("Imported 1 of 1");
  expect(away.ok("import", "thin")).toContain("already present");
});

it("reads an image with no store", async () => {
  const { root, image, varve, away } = await twoSnapshots();
  varve.ok("export", "base", "next", "-o", image);
  const inImage = (...args) => away.ok(...args, "--image", image);
  expect(inImage("tree")).toMatch(/^○ \w+ base .*\n○ \w+ next /);
  expect(inImage("ls", "next")).toBe("a.txt\nbig\n");
  expect(inImage("cat", "base", "a.txt")).toBe("one\n");
  expect(inImage("diff", "base", "next", "--patch")).toContain("-one\n+two\n");
  expect(inImage("verify")).toContain("No problems");
  away.fails(2, "diff", "base", "--image", image);
  expect(away.fails(1, "tree", "--image", "main/big")).toContain("INVALID_IMAGE");
  expect(existsSync(join(root, "away"))).toBe(false);
});

it("names what damage affects, and exits with 1", async () => {
  const { store, base, image, varve } = await twoSnapshots();
  varve.ok("export", "base", "-o", image);
  expect(varve.json("verify", "--full")).toEqual({ ok: true, problems: [] });
  const packs = readdirSync(join(store.path, "packs")).map((name) => join(store.path, "packs", name));
  for (const path of [image, packs.find((pack) => statSync(pack).size > 2 ** 19)]) flipMiddleByte(path);
  for (const flags of [["--full"], ["--image", image]])
    expect(varve.run("verify", ...flags)).toMatchObject({
      status: 1,
      stdout: expect.stringContaining(`${short(base)} big: `),
    });
});

it("writes nothing with --read-only", async () => {
  const { store, image, varve } = await twoSnapshots();
  expect(varve.fails(1, "--read-only", "snapshot")).toMatch(/hint: .*--read-only/);
  varve.ok("export", "@", "-o", image, "--read-only");
  expect(await store.snapshots.list()).toHaveLength(2);
});

it("ends an export quietly, but not with success, when its reader leaves", async () => {
  const { varve } = await twoSnapshots();
  const { stderr } = varve.shell('{ varve export @ -o -; echo "exit $?" >&2; } | head -c 1 >/dev/null');
  expect(stderr).toBe("exit 141\n");
});

it("refuses bad input at once, although its sender goes on", async () => {
  const { away } = await twoSnapshots();
  const { child, ended } = away.start("import", "-");
  child.stdin.write("not an image\n".repeat(1000));
  expect(await ended).toMatchObject({ status: 1, stderr: expect.stringContaining("INVALID_IMAGE") });
});

it("neither writes an export to a terminal nor reads one from it", async (context) => {
  needsPrograms(context, "script");
  const { varve } = await project();
  for (const args of [
    ["export", "@", "-o", "-"],
    ["import", "-"],
  ])
    expect(await varve.terminal(...args).ended).toMatchObject({
      status: 2,
      stdout: expect.stringContaining("terminal"),
    });
});
