/** Real filesystems for one test. Each is unmounted afterwards, and skips the test where it cannot be had. */
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { needs, needsPrograms, needsRoot } from "./needs.js";
import { scratch } from "./sandbox.js";

function mount(context, what, args, path = join(scratch(), "mount")) {
  needsRoot(context);
  if (!existsSync(path)) mkdirSync(path, { recursive: true });
  const { status, stderr } = spawnSync("mount", [...args, path], { encoding: "utf8" });
  needs(context, status === 0, `to mount ${what} (${stderr?.trim()})`);
  onTestFinished(() => void execFileSync("umount", ["--lazy", path]));
  return path;
}

/** Returns the mount point: `at`, or else a new directory. */
export function mountTmpfs(context, { size = "64m", at } = {}) {
  return mount(context, "a tmpfs", ["-t", "tmpfs", "-o", `size=${size},mode=755`, "tmpfs"], at);
}

/** Gives a mounted filesystem other options, such as "ro" or "size=8m". */
export function remount(path, options) {
  execFileSync("mount", ["-o", `remount,${options}`, path]);
}

/** `at` must exist if `source` is a file. */
export function mountBind(context, source, at) {
  return mount(context, "a path on another", ["--bind", source], at);
}

function format(context, type, options, megabytes) {
  needsRoot(context);
  needsPrograms(context, `mkfs.${type}`);
  const image = join(scratch(), "image");
  writeFileSync(image, "");
  truncateSync(image, megabytes * 1024 * 1024);
  execFileSync(`mkfs.${type}`, [...options, image], { stdio: "pipe" });
  return image;
}

/** A new filesystem in a sparse file, such as `mountImage(context, "ext4", ["-I", "128"])`. XFS needs 300 MiB. */
export function mountImage(context, type, mkfsOptions = [], { megabytes = 320 } = {}) {
  return mount(context, `${type} on a loop device`, ["-o", "loop", format(context, type, mkfsOptions, megabytes)]);
}

/** A filesystem that takes "a" and "A" for one name. Through FUSE, since many kernels are built without any. */
export function mountCaseFolding(context) {
  return mount(context, "exfat-fuse", ["-t", "exfat-fuse", "-o", "loop", format(context, "exfat", [], 16)]);
}
