/** Scenarios that need a process of their own. */
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { needs } from "../support/needs.js";

const specifier = (path) => JSON.stringify(new URL(path, import.meta.url));

async function run(wrapper, path, body, { setup = "", ...options }) {
  const script = `
    import * as fs from "node:fs";
    import { openStoreOver } from ${specifier("../../dist/store.js")};
    import { plainDisk } from ${specifier("plain-disk.js")};
    const disk = plainDisk();
    const hooks = {};
    const open = () => openStoreOver({ disk, failpoint: (name) => hooks[name]?.() }, ${JSON.stringify(path)}, ${JSON.stringify(options)});
    const die = () => process.kill(process.pid, "SIGKILL");
    ${setup}
    const store = await open();
    const ws = await store.workspaces.get("main");
    const result = await (async () => { ${body} })();
    console.log(JSON.stringify(result ?? null));`;
  const [program, ...args] = [...wrapper, process.execPath, "--input-type=module", "--eval", script];
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  const [stdout, stderr, [, signal]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "exit"),
  ]);
  expect(stderr).toBe("");
  return signal === "SIGKILL" ? "killed" : JSON.parse(stdout);
}

/**
 * Runs `body`, the text of an async function that sees `fs`, `disk`, `hooks` by failpoint, `open`, `store`, `ws` and `die`, and waits for the process
 * to end by itself. Resolves to what it returned, or to "killed". The option `setup` is code to run before the
 * store is opened; the others are the store's.
 */
export function inChild(store, body, options = {}) {
  return run([], store.path, body, options);
}

/** The same, but the process may not inspect others, like a host in a container or one that is not root. */
export function inUnprivilegedChild(store, body) {
  return run(["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"], store.path, body, {});
}

/** The same, under a limit such as `--as=BYTES`. */
export function inLimitedChild(store, limit, body, options = {}) {
  return run(["prlimit", limit], store.path, body, options);
}

/** The same, but the process gets SIGKILL in place of its `nth` system call of some name, if it comes that far. */
export function killedAt(context, [call, nth], store, body) {
  needs(context, spawnSync("strace", ["true"]).status === 0, "strace, and leave to use it");
  const inject = ["-e", `trace=${call}`, "-e", `inject=${call}:signal=KILL:when=${nth}`];
  return run(["strace", "-qq", "-o", "/dev/null", ...inject], store.path, body, { threads: 0 });
}
