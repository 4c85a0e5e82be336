import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";

export const tmpfs = (options) => ["-t", "tmpfs", "-o", `mode=755,${options}`, "tmpfs"];

/** Formats a sparse file, and returns what `mounted` needs. */
export function newFileSystem(type, file, megabytes) {
  writeFileSync(file, "");
  truncateSync(file, megabytes * 2 ** 20);
  execFileSync(`mkfs.${type}`, ["-q", "-b", type === "xfs" ? "size=4096" : "4096", file]);
  return ["-o", "loop", file];
}

/** Takes away the overlays that the story has mounted, as a reboot would. */
export function unmountBelow(root) {
  const points = readFileSync("/proc/self/mounts", "utf8")
    .split("\n")
    .map((line) => line.split(" ")[1]?.replaceAll("\\040", " "));
  for (const point of points.filter((each) => each?.startsWith(`${root}/`))) execFileSync("umount", [point]);
}

/** Runs `work` while something is mounted at `path`. */
export async function mounted(args, path, work) {
  if (process.getuid() !== 0) throw new Error("This part mounts filesystems, and so needs root.");
  mkdirSync(path, { recursive: true });
  execFileSync("mount", [...args, path]);
  try {
    return await work();
  } finally {
    execFileSync("umount", ["--lazy", path]);
  }
}
