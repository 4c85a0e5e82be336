#!/usr/bin/env node
/**
 * Starts the command line with a V8 code cache, since compiling the bundle would take longer than a snapshot.
 *
 * The cache is kept beside the bundle, as Python keeps its bytecode, so only a user who can change the code can
 * change the cache. Only the directory's owner writes it.
 */
import { readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire, Module } from "node:module";
import { join } from "node:path";
import { Script } from "node:vm";
import type { HookRequest } from "./hooks/request.js";

/** Set by the build. */
declare const BUNDLE_HASH: string;

/**
 * A cache holds only the functions that have run, and a command's first run is seldom typical: the first snapshot has no
 * parent. So this many runs each add to it. Its last byte counts them.
 */
const TRAINING_RUNS = 3;

/** Each takes milliseconds to load, and most commands need none. */
const RARELY_USED = /^node:(child_process|crypto|net|readline|zlib|worker_threads|stream\/\w+)$/;

const bundle = join(__dirname, "command.cjs");
const isHelp = process.argv.includes("--help") || process.argv.includes("-h");
const command = (!isHelp && /^[a-z]{2,12}$/.exec(process.argv[2] ?? "")?.[0]) || "other";
const cache = join(__dirname, `${command}-${BUNDLE_HASH}-${process.version}-${process.arch}.v8cache`);

function readCache(): Buffer | undefined {
  try {
    return readFileSync(cache);
  } catch {
    return undefined;
  }
}

function writeCache(script: Script, runs: number): void {
  const draft = `${cache}.${process.pid}`;
  try {
    if (statSync(__dirname).uid !== process.geteuid?.()) return;
    // Create the file first, so that no time is spent on generating the data if the filesystem is read-only.
    writeFileSync(draft, "", { flag: "wx", mode: 0o644 });
    try {
      // Sync the file, because V8 does not validate cached data.
      writeFileSync(draft, Buffer.concat([script.createCachedData(), Buffer.of(runs)]), { flush: true });
      renameSync(draft, cache);
    } finally {
      rmSync(draft, { force: true });
    }
  } catch {
    // The cache is optional, and the command has already succeeded.
  }
}

const load = createRequire(bundle);

function loadLazily(id: string): unknown {
  if (!RARELY_USED.test(id)) return load(id);
  const traps: ProxyHandler<object> = {
    get: (_empty, name) => load(id)[name],
    // The bundle's stand-in for `import()` copies a module's keys.
    ownKeys: () => Object.keys(load(id)),
  };
  return new Proxy({}, traps);
}

function start(hookRequest?: HookRequest): void {
  const saved = readCache();
  const source = `(function (exports, require, module, __filename, __dirname) {${readFileSync(bundle, "utf8")}\n})`;
  const script = new Script(source, { filename: bundle, cachedData: saved?.subarray(0, -1) });
  const runs = script.cachedDataRejected ? 0 : (saved?.at(-1) ?? 0);
  // Write the cache at exit, when everything that the command needs has been compiled.
  if (runs < TRAINING_RUNS) process.once("exit", (code) => code === 0 && writeCache(script, runs + 1));

  // Lazily loaded chunks require the main bundle, so register it in the module cache.
  const main = Object.assign(new Module(bundle), { filename: bundle, loaded: true });
  load.cache[bundle] = main;
  script.runInThisContext()(main.exports, loadLazily, main, bundle, __dirname);
  main.exports.main(hookRequest);
}

if (command === "hook") {
  const { tryWatcher } = load("./hook.cjs") as typeof import("./hooks/request.js");
  void tryWatcher(process.argv.slice(3)).then((request) => request === "done" || start(request));
} else start();
