#!/usr/bin/env node
/**
 * Starts the command line, whose loading would otherwise take longer than a snapshot.
 *
 * What V8 has compiled for a command is kept beside the bundle, as Python keeps its bytecode. There, only who can change
 * the code can change the cache. It is written by the owner of that directory alone.
 */
import { readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire, Module } from "node:module";
import { join } from "node:path";
import { Script } from "node:vm";

/** Set by the build. */
declare const BUNDLE_HASH: string;

/** Each takes milliseconds to load, and most commands need none. */
const RARELY_USED = /^node:(child_process|crypto|zlib|worker_threads|stream\/\w+)$/;

const bundle = join(__dirname, "command.cjs");
const command = /^[a-z]{2,12}$/.exec(process.argv[2] ?? "")?.[0] ?? "other";
const cache = join(__dirname, `${command}-${BUNDLE_HASH}-${process.version}-${process.arch}.v8cache`);

function readCache(): Buffer | undefined {
  try {
    return readFileSync(cache);
  } catch {
    return undefined;
  }
}

function writeCache(script: Script): void {
  const draft = `${cache}.${process.pid}`;
  try {
    if (statSync(__dirname).uid !== process.geteuid?.()) return;
    // First, since making the data takes a while, which is wasted on a read-only filesystem.
    writeFileSync(draft, "", { flag: "wx", mode: 0o644 });
    try {
      // Synced, because V8 does not check what it is given.
      writeFileSync(draft, script.createCachedData(), { flush: true });
      renameSync(draft, cache);
    } finally {
      rmSync(draft, { force: true });
    }
  } catch {
    // The command has done its work.
  }
}

const load = createRequire(bundle);
const loadLazily = (id: string): unknown =>
  RARELY_USED.test(id) ? new Proxy({}, { get: (_empty, name) => load(id)[name] }) : load(id);

const cachedData = readCache();
const source = `(function (exports, require, module, __filename, __dirname) {${readFileSync(bundle, "utf8")}\n})`;
const script = new Script(source, { filename: bundle, cachedData });
// At the end, when all that the command needs has been compiled.
if (!cachedData || script.cachedDataRejected) process.once("exit", (code) => code === 0 && writeCache(script));

// The parts that are loaded later require this one.
const main = Object.assign(new Module(bundle), { filename: bundle, loaded: true });
load.cache[bundle] = main;
script.runInThisContext()(main.exports, loadLazily, main, bundle, __dirname);
