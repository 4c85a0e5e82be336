import * as fs from "node:fs";
import { join } from "node:path";
import koffi from "koffi";
import { onTestFinished } from "vitest";
import { readInodes } from "../support/disk.js";
import { scratch, write } from "../support/sandbox.js";

const libc = koffi.load(null);
const startWatching = libc.func("int inotify_init1(int)");
const addWatch = libc.func("int inotify_add_watch(int, const char *, uint32_t)");
const IN_ALL_EVENTS = 0xfff;
const EVENT_BYTES = 16;

function readEvents(descriptor) {
  const buffer = Buffer.alloc(65536);
  const events = [];
  try {
    const length = fs.readSync(descriptor, buffer);
    for (let at = 0; at < length; at += EVENT_BYTES + buffer.readUInt32LE(at + 12)) {
      const name = buffer.toString("utf8", at + EVENT_BYTES, at + EVENT_BYTES + buffer.readUInt32LE(at + 12));
      events.push(`event 0x${buffer.readUInt32LE(at + 4).toString(16)} at "${name.replaceAll("\0", "")}"`);
    }
  } catch (error) {
    if (error.code !== "EAGAIN") throw error;
  }
  return events;
}

/**
 * A directory that nothing may touch. The kernel is the witness: `touches()` lists whatever has been opened, listed,
 * read, made, changed or deleted in it since the last call.
 */
export function canary(files) {
  const path = join(scratch(), "canary");
  write(path, files);
  const directories = ["", ...Object.keys(readInodes(path))]
    .map((name) => join(path, name))
    .filter((each) => fs.statSync(each).isDirectory());
  const descriptor = startWatching(fs.constants.O_NONBLOCK);
  onTestFinished(() => fs.closeSync(descriptor));
  for (const directory of directories) {
    if (addWatch(descriptor, directory, IN_ALL_EVENTS) < 0) throw new Error(`Cannot watch: errno ${koffi.errno()}`);
  }
  return { path, touches: () => readEvents(descriptor) };
}
