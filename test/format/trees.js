/** Trees that are given as data, as in fixtures/1/contents.js. None of this uses the library. */
import { isUtf8 } from "node:buffer";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { bytesOf, setXattr } from "../support/disk.js";
import { Forge, sha256 } from "./second-implementation.js";

const BLOCK = 4096;
const MAX_SHOWN_BYTES = 200;

/** What `readDisk` and `readView` must give for a tree. */
export function readingOf(tree) {
  const describe = ({ bytes, ...entry }) => {
    if (!bytes) return entry;
    const isShown = bytes.length <= MAX_SHOWN_BYTES && isUtf8(bytes);
    return {
      ...entry,
      size: bytes.length,
      content: isShown ? `${bytes}` : `sha256:${sha256(bytes).toString("hex")}`,
    };
  };
  return Object.fromEntries(Object.entries(tree).map(([path, entry]) => [path, describe(entry)]));
}

/** As much of a tree as this process can put on a disk. */
export function withinReach(tree) {
  const [uid, gid] = [process.getuid(), process.getgid()];
  if (uid === 0) return tree;
  const entries = Object.entries(tree).filter(([, { device }]) => !device);
  // A program that was to run as its owner must not come to run as this user.
  const owned = (entry) => ({
    ...entry,
    uid,
    gid,
    mode: entry.type === "file" ? entry.mode & ~0o6000 : entry.mode,
  });
  return Object.fromEntries(entries.map(([path, entry]) => [path, owned(entry)]));
}

function writeWithHoles(path, bytes) {
  const descriptor = fs.openSync(path, "wx");
  for (let at = 0; at < bytes.length; at += BLOCK) {
    const block = bytes.subarray(at, at + BLOCK);
    if (block.some(Boolean)) fs.writeSync(descriptor, block, 0, block.length, at);
  }
  fs.ftruncateSync(descriptor, bytes.length);
  fs.closeSync(descriptor);
}

function create(root, path, { type, bytes, target, device, hardLink = path }) {
  const place = bytesOf(join(root, path));
  if (hardLink !== path) fs.linkSync(join(root, hardLink), place);
  else if (type === "file") writeWithHoles(place, bytes);
  else if (type === "directory") fs.mkdirSync(place);
  else if (type === "symlink") fs.symlinkSync(bytesOf(target), place);
  else if (type === "fifo") execFileSync("mkfifo", [place]);
  else execFileSync("mknod", [place, type[0], device.major, device.minor]);
}

/** Makes a tree all that a directory holds. */
export function plant(root, tree) {
  fs.mkdirSync(root, { recursive: true });
  execFileSync("find", [root, "-mindepth", "1", "-delete"]);
  const pathsByTime = new Map();
  for (const [path, entry] of Object.entries(tree)) {
    const place = bytesOf(join(root, path));
    create(root, path, entry);
    fs.lchownSync(place, entry.uid, entry.gid);
    for (const [name, value] of Object.entries(entry.xattrs))
      setXattr(join(root, path), name, Buffer.from(value, "base64"));
    if (entry.type !== "symlink") fs.chmodSync(place, entry.mode);
    pathsByTime.set(entry.mtimeNs, `${pathsByTime.get(entry.mtimeNs) ?? ""}${path}\0`);
  }
  // Node cannot set nanoseconds.
  for (const [mtimeNs, paths] of pathsByTime) {
    const time = `@${mtimeNs.replace(/\d{9}$/, ".$&")}`;
    execFileSync("xargs", ["-0", "touch", "-h", "-d", time, "--"], { cwd: root, input: bytesOf(paths) });
  }
}

function forgeDirectory(forge, tree, prefix = "") {
  const here = Object.entries(tree).filter(
    ([path]) => path.startsWith(prefix) && !path.includes("/", prefix.length),
  );
  const entries = here.map(([path, { bytes, target, hardLink, xattrs, device, mtimeNs, ...entry }]) => ({
    ...entry,
    ...device,
    name: bytesOf(path.slice(prefix.length)),
    mtimeNs: BigInt(mtimeNs),
    link: hardLink && bytesOf(hardLink),
    target: target && bytesOf(target),
    xattrs: Object.entries(xattrs)
      .map(([name, value]) => [bytesOf(name), Buffer.from(value, "base64")])
      .sort(([a], [b]) => Buffer.compare(a, b)),
    ...(bytes && forge.content(bytes)),
    ...(entry.type === "directory" && { tree: forgeDirectory(forge, tree, `${path}/`) }),
  }));
  return forge.directory(entries.sort((a, b) => Buffer.compare(a.name, b.name)));
}

/** A snapshot as an image's manifest has it, by the second implementation. */
export function forgeSnapshot({ files, state = {} }, fields = {}, forge = new Forge()) {
  return forge.snapshot(forgeDirectory(forge, files), fields, forgeDirectory(forge, state));
}
