import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { needsPrograms } from "../support/needs.js";
import { write } from "../support/sandbox.js";
import { project } from "./run.js";

const PATIENT = { timeout: 120_000, interval: 20 };

it("runs a command in the workspace, with its own arguments, input and exit code", async () => {
  const { root, ws, varve } = await project({ "sub/a": "" });
  const script = 'pwd; echo "$VARVE_STATE" "$@"; exit 7';
  expect(varve.in(root).run("-w", "main", "exec", "sh", "-c", script, "sh", "--json", "-w")).toMatchObject({
    status: 7,
    stdout: `${ws.path}\n${ws.statePath} --json -w\n`,
    stderr: "",
  });
  expect(varve.shell("cd sub; echo piped | varve exec -- sh -c 'pwd; cat'").stdout).toBe(`${ws.path}/sub\npiped\n`);
  expect(await ws.runs()).toEqual([]);
});

it("exits as a shell does when the command is missing, not executable or killed", async () => {
  const { ws, varve } = await project();
  varve.fails(127, "exec", "--", "./missing");
  varve.fails(126, "exec", "--", "./a.txt");
  varve.fails(126, "exec", "--", "./a.txt/below");
  expect(varve.run("exec", "--", "sh", "-c", "kill -KILL $$").status).toBe(137);
  expect((await ws.info()).status).toBe("stopped");
});

it.for(["SIGTERM", "SIGINT", "SIGUSR1"])("passes on %s, and cleans up afterwards", async (signal) => {
  const { ws, varve } = await project(undefined, { autoDelete: "active" });
  const script = `process.on("${signal}", () => process.exit(42)); process.stdin.resume(); console.log("ready")`;
  const { child, printed, ended } = varve.start("exec", "--", process.execPath, "-e", script);
  await printed("ready");
  expect((await ws.info()).status).toBe("running");
  write(ws.path, { litter: "" });
  child.kill(signal);
  expect((await ended).status).toBe(42);
  expect(readdirSync(ws.path)).toEqual(["a.txt"]);
});

it("lets Ctrl-C on a terminal reach the command once", async (context) => {
  needsPrograms(context, "script");
  const { varve } = await project();
  // varve passes signals on in order, so a second SIGINT would come before the SIGUSR2.
  const script = `let count = 0;
    process.on("SIGINT", () => ++count === 1 && process.kill(process.ppid, "SIGUSR2"));
    process.on("SIGUSR2", () => setImmediate(() => process.exit(40 + count)));
    process.stdin.resume(); console.log("ready")`;
  const { child, printed, ended } = varve.terminal("exec", "--", process.execPath, "-e", script);
  await printed("ready");
  child.stdin.write("\x03");
  expect((await ended).status).toBe(41);
});

it("stays running while the command outlives a killed varve, and cleans up before the next command", async () => {
  const { root, ws, varve } = await project(undefined, { autoDelete: "active" });
  const script = 'touch litter; echo ready; while [ ! -e "$0/done" ] && [ -d "$0" ]; do sleep 0.05; done';
  const { child, printed } = varve.start("exec", "--", "sh", "-c", script, root);
  await printed("ready");
  await expect.poll(async () => (await ws.runs()).map(({ pid }) => pid === child.pid), PATIENT).toEqual([false]);
  await new Promise((resolve) => child.once("exit", resolve).kill("SIGKILL"));
  expect(varve.fails(1, "cleanup")).toContain("WORKSPACE_BUSY");

  write(root, { done: "" });
  await expect.poll(async () => (await ws.info()).status, PATIENT).toBe("stopped");
  expect(existsSync(join(ws.path, "litter"))).toBe(true);
  expect(varve.ok("exec", "--", "ls")).toBe("a.txt\n");
});
