/** Runs the built command line as a user would. */
import { spawn, spawnSync } from "node:child_process";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { sandbox } from "../support/sandbox.js";

export const MAIN = fileURLToPath(new URL("../../dist/cli.cjs", import.meta.url));

export function shellQuote(word) {
  return `'${word.replaceAll("'", "'\\''")}'`;
}

/** A process that is still going, with all that it has printed. */
function watch(child) {
  const seen = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"])
    child[name].setEncoding("utf8").on("data", (text) => (seen[name] += text));
  const ended = new Promise((resolve) =>
    child.on("close", (status, signal) => resolve({ status, signal, ...seen })),
  );
  onTestFinished(() => void child.kill("SIGKILL"));
  const printed = (text) => expect.poll(() => seen.stdout, { timeout: 120_000, interval: 10 }).toContain(text);
  return { child, ended, printed };
}

/** The command line for a user whose home is `root`, who stands in `cwd` and has the store `root`/store. */
export function commandLine(root, cwd = root, variables = {}) {
  const env = {
    PATH: process.env.PATH,
    HOME: root,
    TZ: "UTC",
    TERM: "xterm",
    SHELL: "/bin/sh",
    VARVE_STORE: join(root, "store"),
    ...variables,
  };
  const options = { cwd, env, maxBuffer: 2 ** 28 };
  const run = (...args) => spawnSync(process.execPath, [MAIN, ...args], { ...options, encoding: "utf8" });
  const bytes = (...args) => {
    const { status, stdout, stderr } = spawnSync(process.execPath, [MAIN, ...args], options);
    expect(status, String(stderr)).toBe(0);
    return stdout;
  };
  const ok = (...args) => String(bytes(...args));
  const withVarve = (script) => `varve() { ${shellQuote(process.execPath)} ${shellQuote(MAIN)} "$@"; }; ${script}`;
  return {
    run,
    bytes,
    ok,
    json: (...args) => JSON.parse(ok("--json", ...args)),
    /** Expects a clean refusal, and returns what the user reads. */
    fails(status, ...args) {
      const result = run(...args);
      expect(result, args.join(" ")).toMatchObject({ status, stdout: "" });
      expect(result.stderr).toMatch(/^error: /m);
      expect(result.stderr).not.toMatch(/^\s+at /m);
      return result.stderr;
    },
    start: (...args) => watch(spawn(process.execPath, [MAIN, ...args], options)),
    shell: (script) => spawnSync("sh", ["-c", withVarve(script)], { ...options, encoding: "utf8" }),
    /** On a pseudo-terminal: what is written to its standard input is typed. */
    terminal(...args) {
      const line = `exec ${[process.execPath, MAIN, ...args].map(shellQuote).join(" ")}`;
      return watch(spawn("script", ["-qefc", line, "/dev/null"], options));
    },
    in: (directory) => commandLine(root, directory, variables),
    with: (more) => commandLine(root, cwd, { ...variables, ...more }),
  };
}

/** A sandbox whose first snapshot, "base", holds `files`, and the command line inside it. */
export async function project(files = { "a.txt": "one\n" }, settings = {}) {
  const made = await sandbox(files, settings);
  const base = await made.ws.snapshot({ name: "base" });
  return { ...made, base, varve: commandLine(made.root, made.ws.path) };
}

export function short({ id }) {
  return id.slice(0, 8);
}
