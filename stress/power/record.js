/**
 * Turns the system calls of a real run into a history. Nothing is taken on trust: SQLite's writes and syncs are seen
 * like varve's own. Files and directories are `{ type, mode, target }`, and the events are:
 *
 *   { kind: "name", nodes, from, to, swap }   an entry made, removed or renamed; `from` and `to` are [directory, name]
 *   { kind: "write", nodes, offset, bytes }, { kind: "truncate", nodes, size }, { kind: "chmod", nodes, mode }
 *   { kind: "xattr", nodes, name, value }
 *   { kind: "sync", nodes | disk, began }     it covers the events before `began` on that node, or on the whole disk
 *   { kind: "mark", index, phase }            how far the story has come
 */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { readDisk, without } from "../../test/support/disk.js";
import { Image } from "./image.js";
import { bytesIn, callsIn, FORMAT, pathIn } from "./strace.js";

export const ACTOR = fileURLToPath(new URL("actor.js", import.meta.url));

/** Older calls, as the `...at` calls that they equal. */
const CWD = "AT_FDCWD";
const MODERN = {
  open: (...args) => ["openat", CWD, ...args],
  openat2: (at, path, how) => ["openat", at, path, how],
  mkdir: (...args) => ["mkdirat", CWD, ...args],
  rmdir: (path) => ["unlinkat", CWD, path],
  unlink: (path) => ["unlinkat", CWD, path],
  symlink: (target, path) => ["symlinkat", target, CWD, path],
  link: (from, to) => ["linkat", CWD, from, CWD, to],
  rename: (from, to) => ["renameat2", CWD, from, CWD, to, "0"],
  renameat: (...args) => ["renameat2", ...args, "0"],
  chmod: (...args) => ["fchmodat", CWD, ...args],
  writev: (file, vector) => ["write", file, vector],
  pwrite64: (file, bytes, _length, offset) => ["pwritev", file, bytes, 1, offset],
  fdatasync: (file) => ["fsync", file],
};
const MODELLED =
  "openat mkdirat unlinkat symlinkat linkat renameat2 fchmodat fchmod fsetxattr write pwritev ftruncate fsync syncfs".split(
    " ",
  );

class Recorder {
  #root;
  #marks;
  #image;
  #files = new Map();
  #call;

  constructor(root, marks, earlier) {
    this.events = [...earlier];
    this.#root = root;
    this.#marks = marks;
    this.#image = Image.of(earlier);
  }

  read(log) {
    /** How many events there were when each call returned. */
    const counts = [];
    let mainThread;
    for (const { thread, name, args, result, overlaps } of callsIn(log)) {
      counts.push(this.events.length);
      mainThread ??= thread;
      const [modern, ...rest] = MODERN[name]?.(...args) ?? [name, ...args];
      // Without workers, varve syncs only on libuv's threads and SQLite only on the main one.
      const by = thread === mainThread ? "SQLite" : "varve";
      this.#call = { name, by, result: Number.parseInt(result, 10), began: counts.at(-1 - overlaps) };
      if (this.#call.result >= 0) this[modern](...rest);
    }
    return this.events;
  }

  #add(path, event) {
    this.events.push({ call: this.#call.name, path, ...event });
    this.#image.apply(event);
  }

  /** Relative to the root; undefined outside it. */
  #inside(absolute) {
    return absolute.startsWith(`${this.#root}/`) ? relative(this.#root, absolute) : undefined;
  }

  #path(at, name) {
    return this.#inside(resolve(pathIn(at), pathIn(name)));
  }

  #file(descriptor) {
    return this.#inside(pathIn(descriptor)) && this.#files.get(Number.parseInt(descriptor, 10));
  }

  #entry(path) {
    return [this.#image.find(dirname(path)), basename(path)];
  }

  #name(path, node, { from, to, swap }) {
    this.#add(path, { kind: "name", node, from, to, swap, nodes: [from, to].flatMap((entry) => entry?.[0] ?? []) });
  }

  #make(path, node) {
    if (path) this.#name(path, node, { to: this.#entry(path) });
  }

  #write({ path, node }, offset, data) {
    this.#add(path, { kind: "write", nodes: [node], offset, bytes: bytesIn(data).subarray(0, this.#call.result) });
  }

  #chmod(file, mode) {
    if (file) this.#add(file.path, { kind: "chmod", nodes: [file.node], mode: Number.parseInt(mode, 8) });
  }

  openat(at, name, flags, mode) {
    const path = this.#path(at, name);
    this.#files.delete(this.#call.result);
    if (!path || flags.includes("O_TMPFILE")) return;
    const old = this.#image.find(path);
    if (!old) this.#make(path, { type: "file", mode: Number.parseInt(mode, 8) & ~process.umask() });
    else if (flags.includes("O_TRUNC")) this.#add(path, { kind: "truncate", nodes: [old], size: 0 });
    this.#files.set(this.#call.result, {
      path,
      node: this.#image.find(path),
      at: 0,
      appends: /O_APPEND/.test(flags),
    });
  }

  mkdirat(at, name, mode) {
    this.#make(this.#path(at, name), { type: "directory", mode: Number.parseInt(mode, 8) & ~process.umask() });
  }

  symlinkat(target, at, name) {
    this.#make(this.#path(at, name), { type: "symlink", target: pathIn(target) });
  }

  linkat(fromAt, from, at, name) {
    const path = this.#path(at, name);
    if (path) this.#make(path, this.#image.find(this.#path(fromAt, from)));
  }

  unlinkat(at, name) {
    const path = this.#path(at, name);
    if (path) this.#name(path, this.#image.find(path), { from: this.#entry(path) });
  }

  renameat2(fromAt, fromName, toAt, toName, flags) {
    const [from, to] = [this.#path(fromAt, fromName), this.#path(toAt, toName)];
    if (!to) return;
    const swap = flags.includes("RENAME_EXCHANGE") ? this.#image.find(to) : undefined;
    this.#name(to, this.#image.find(from), { from: this.#entry(from), to: this.#entry(to), swap });
  }

  fchmodat(at, name, mode) {
    const [path, descriptor] = [this.#path(at, name), /^\/proc\/self\/fd\/(\d+)$/.exec(pathIn(name))?.[1]];
    this.#chmod(path ? { path, node: this.#image.find(path) } : this.#files.get(Number(descriptor)), mode);
  }

  fchmod(descriptor, mode) {
    this.#chmod(this.#file(descriptor), mode);
  }

  fsetxattr(descriptor, name, value) {
    const file = this.#file(descriptor);
    if (file)
      this.#add(file.path, { kind: "xattr", nodes: [file.node], name: pathIn(name), value: bytesIn(value) });
  }

  write(descriptor, data) {
    if (pathIn(descriptor) === this.#marks) this.events.push({ kind: "mark", ...JSON.parse(bytesIn(data)) });
    const file = this.#file(descriptor);
    if (!file) return;
    this.#write(file, file.appends ? this.#image.sizeOf(file.node) : file.at, data);
    file.at += this.#call.result;
  }

  pwritev(descriptor, data, _count, offset) {
    const file = this.#file(descriptor);
    if (file) this.#write(file, Number(offset), data);
  }

  ftruncate(descriptor, size) {
    const file = this.#file(descriptor);
    if (file) this.#add(file.path, { kind: "truncate", nodes: [file.node], size: Number(size) });
  }

  fsync(descriptor) {
    const [file, { by, began }] = [this.#file(descriptor), this.#call];
    if (file) this.#add(file.path, { kind: "sync", nodes: [file.node], by, began });
  }

  syncfs(descriptor) {
    const [file, { by, began }] = [this.#file(descriptor), this.#call];
    if (file) this.#add(file.path, { kind: "sync", disk: file.path.split("/")[0], by, began });
  }
}

/** The log's index is written through a mapping, which strace cannot see. SQLite rebuilds it after any crash. */
function comparable(root) {
  return Object.entries(without(readDisk(root), "mtimeNs")).filter(([path]) => !path.endsWith("-shm"));
}

/** Runs the story, or one `step` of it on what the `earlier` events left, and returns the whole history. */
export function record(plot, scratch, { earlier = [], step } = {}) {
  const [log, marks] = [join(scratch, "strace.log"), join(scratch, "marks")];
  Image.of(earlier).writeTo(plot.root);
  // A question mark excuses a call that this architecture lacks.
  const calls = [...MODELLED, ...Object.keys(MODERN)].map((name) => `?${name}`);
  const tracing = [
    ...FORMAT,
    "-qq",
    "-f",
    "--seccomp-bpf",
    "-s",
    String(2 ** 26),
    "-e",
    `trace=${calls}`,
    "-o",
    log,
  ];
  const actor = [process.execPath, ACTOR, JSON.stringify(plot), marks, ...(step === undefined ? [] : [step])];
  const { signal, stderr, error } = spawnSync("strace", [...tracing, ...actor], { encoding: "utf8" });
  if (signal !== "SIGKILL") throw new Error(`The story failed under strace: ${error ?? stderr}`);
  const events = new Recorder(plot.root, marks, earlier).read(readFileSync(log, "latin1"));
  rmSync(log);

  // A call that changes a file and is not modelled would show here.
  const real = comparable(plot.root);
  Image.of(events).writeTo(plot.root);
  assert.deepEqual(comparable(plot.root), real, "The history does not lead to the files that the run left.");
  return events;
}
