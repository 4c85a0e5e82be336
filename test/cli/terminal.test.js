import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { needs, needsPrograms } from "../support/needs.js";
import { scratch, write } from "../support/sandbox.js";
import { commandLine, project } from "./run.js";

const ESC = "\x1b";

describe("usage", () => {
  it("has help with examples for every command", () => {
    const varve = commandLine(scratch());
    const commandsIn = (help) => [...help.matchAll(/^ {2}(?!help|varve)([a-z]+) {2,}/gm)].map(([, name]) => name);
    const commands = commandsIn(varve.ok("--help"));
    expect(commands).toEqual(expect.arrayContaining(["init", "exec", "du"]));
    for (const name of commands) expect(varve.ok(name, "--help")).toMatch(/\nExamples:\n {2}varve /);
    expect(varve.ok("--version")).toMatch(/^\d+\.\d+\.\d+/);
  });

  it("exits with 2 for a bad command line, before it creates anything", () => {
    const root = scratch();
    const varve = commandLine(root);
    expect(varve.fails(2, "snapsht")).toContain("Did you mean snapshot?");
    expect(varve.fails(2, "init", "--max-file-size", "1,500MB")).toMatch(/--max-file-size.*ambiguous/);
    const lines = [
      "fork",
      "cat @",
      "init a b",
      "init -l x",
      "init --config {",
      "prune --keep-last -1",
      "workspace x",
    ];
    for (const line of lines) varve.fails(2, ...line.split(" "));
    expect(varve.fails(2)).toContain("Examples:");
    expect(readdirSync(root)).toEqual([]);
  });

  it("reports errors as JSON on standard output, usage errors too", async () => {
    const { varve } = await project();
    const failure = (...args) => {
      const { status, stdout, stderr } = varve.run(...args);
      return { status, stderr, ...JSON.parse(stdout) };
    };
    const message = expect.any(String);
    expect(failure("diff", "nope", "--json")).toEqual({
      status: 1,
      stderr: "",
      error: { code: "SNAPSHOT_NOT_FOUND", message, details: { ref: "nope" } },
    });
    expect(failure("tree", "--nope", "--json")).toEqual({
      status: 2,
      stderr: "",
      error: { code: "INVALID_ARGUMENT", message, details: { reason: "usage" } },
    });
  });
});

describe("output", () => {
  it("escapes control characters and stray bytes wherever it shows them", async (context) => {
    needs(context, process.platform === "linux", "Linux, for names that are not UTF-8");
    const { ws, varve } = await project();
    const hostile = `a${ESC}[2J\n\x9b\u202e`;
    write(ws.path, { [hostile]: "", 日本: "" });
    writeFileSync(Buffer.concat([Buffer.from(`${ws.path}/caf`), Buffer.of(0xe9)]), "stray");
    await ws.update({ labels: { [hostile]: hostile }, config: hostile });
    await ws.snapshot({ description: hostile, labels: { [hostile]: hostile } });
    expect(varve.ok("ls", "@")).toBe('"a\\x1b[2J\\n\\u009b\\u202e"\na.txt\n"caf\\xe9"\n日本\n');
    const commands = ["tree", "edit @", "workspace show", "diff @- @ --stat", "revert @- -n", "--json ls @"];
    for (const args of [...commands.map((line) => line.split(" ")), ["cat", "@", `${hostile}x`], [hostile]]) {
      const { stdout, stderr } = varve.run(...args);
      expect(stdout + stderr, args[0]).toContain("[2J");
      expect(stdout + stderr, args[0]).not.toMatch(/[^\P{Cc}\n]|\u202e|\ufffd/u);
    }
    expect(varve.shell(`varve cat @ "$(printf 'caf\\351')"`).stdout).toBe("stray");
  });

  it("arrives whole, stops quietly on a closed pipe, and fails on a full disk", async (context) => {
    needs(context, existsSync("/dev/full"), "/dev/full");
    const big = randomBytes(3_000_001);
    const { varve } = await project({ big });
    expect(varve.bytes("cat", "@", "big").equals(big)).toBe(true);
    expect(varve.json("cat", "@", "big").base64 === big.toString("base64")).toBe(true);
    expect(varve.shell('{ varve cat @ big; echo "exit $?" >&2; } | head -c 1 >/dev/null').stderr).toBe("exit 0\n");
    expect(varve.shell("varve tree >/dev/full")).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("ENOSPC"),
    });
  });

  it("can be interrupted while nobody reads it", async () => {
    const { store, varve } = await project({ big: randomBytes(2 ** 23) });
    const { child } = varve.start("cat", "@", "big");
    await new Promise((resolve) => child.stdout.once("data", () => resolve(child.stdout.pause())));
    expect(await new Promise((resolve) => child.once("exit", resolve).kill("SIGINT"))).toBe(130);
    child.stdout.destroy();
    expect((await store.snapshots.remove("base")).outcome).toBe("merged-into-live");
  });
});

describe("on a terminal", () => {
  it("uses colour, unless NO_COLOR is set, and lets no file's content through raw", async (context) => {
    needsPrograms(context, "script");
    const { ws, varve } = await project();
    expect((await varve.terminal("tree").ended).stdout).toContain(`${ESC}[1m${ESC}[32m● `);
    write(ws.path, { "a.txt": `\tred${ESC}[31m\n` });
    const { stdout } = await varve.with({ NO_COLOR: "1" }).terminal("diff", "-p").ended;
    expect(stdout).toContain("+\tred\\x1b[31m");
    expect(stdout).not.toContain(`${ESC}[3`);
  });

  it.for([
    "rm old",
    "prune --keep-none --include-named",
    "cleanup --empty",
    "workspace destroy",
    "revert old --no-undo",
  ])("asks before %s", async (line, context) => {
    needsPrograms(context, "script");
    const { store, ws, varve } = await project();
    await ws.snapshot({ name: "old" });
    await ws.snapshot();
    const state = async () => JSON.stringify([await store.snapshots.list(), await store.workspaces.list()]);
    const before = await state();
    const answer = async (keys) => {
      const { child, printed, ended } = varve.terminal(...line.split(" "));
      await printed("[y/N]");
      child.stdin.write(keys);
      return (await ended).status;
    };
    expect(await answer("\n")).toBe(1);
    expect(await state()).toBe(before);
    expect(await answer("y\n")).toBe(0);
    expect(await state()).not.toBe(before);
  });

  it("takes Ctrl-C and Ctrl-D for a no, and --yes for a yes", async (context) => {
    needsPrograms(context, "script");
    const { store, varve } = await project();
    for (const [key, status] of [
      ["\x03", 130],
      ["\x04", 1],
    ]) {
      const { child, printed, ended } = varve.terminal("rm", "base");
      await printed("[y/N]");
      child.stdin.write(key);
      expect((await ended).status).toBe(status);
    }
    expect((await varve.terminal("rm", "base", "--yes").ended).stdout).not.toContain("[y/N]");
    expect(await store.snapshots.list()).toEqual([]);
  });

  it("shows progress and erases it, and shows none elsewhere", async (context) => {
    needsPrograms(context, "script");
    const { ws, varve } = await project();
    // Only a slow call draws the bar, so the clock races here.
    const slow = varve.with({ NODE_OPTIONS: "--import=data:text/javascript,let%20t=0;process.uptime=()=>t++" });
    write(ws.path, { new: "content" });
    const drawings = (await slow.terminal("snapshot").ended).stdout.split(`\r${ESC}[K`);
    expect(drawings).toContainEqual(expect.stringMatching(/^Reading █+ 100% /));
    expect(drawings.at(-1)).toMatch(/^Saved /);
    write(ws.path, { new: "other content" });
    expect(slow.run("snapshot")).toMatchObject({ status: 0, stderr: "" });
  });
});

describe("Ctrl-C", () => {
  /** Starts a snapshot that cannot end, because another has the workspace's turn, and interrupts it. */
  async function interrupted(context, signals, { stuck = false } = {}) {
    needs(context, process.platform === "linux", "Linux, to see a process's open files");
    const { store, ws, varve } = await project();
    let result;
    const freeze = async () => {
      const variables = stuck ? { NODE_OPTIONS: `--import=${new URL("stuck.js", import.meta.url)}` } : {};
      const { child, ended } = varve.with(variables).start("--json", "snapshot", "cancelled");
      const openFiles = () => String(spawnSync("ls", ["-l", `/proc/${child.pid}/fd`]).stdout);
      await expect.poll(openFiles, { timeout: 120_000 }).toContain(stuck ? "stuck.js" : store.path);
      for (const signal of signals) child.kill(signal);
      result = await ended;
    };
    await ws.snapshot({ name: "first", freeze });
    expect((await store.snapshots.list()).map(({ name }) => name)).toEqual(["base", "first"]);
    return result;
  }

  it("cancels a call", async (context) => {
    const { status, stdout } = await interrupted(context, ["SIGINT"]);
    expect([status, JSON.parse(stdout).error.code]).toEqual([130, "ABORTED"]);
  });

  it("ends the process at once when a second signal follows", async (context) => {
    const { signal, stdout } = await interrupted(context, ["SIGINT", "SIGTERM"], { stuck: true });
    expect(["SIGINT", "SIGTERM"]).toContain(signal);
    expect(stdout).toBe("");
  });
});
