/**
 * Copies files between git directories. Only regular files are copied, so that a symlink cannot expose a host file.
 */
import { constants, type Stats } from "node:fs";
import { copyFile, lchown, link, lstat, mkdir, readdir, realpath } from "node:fs/promises";
import { dirname, join } from "node:path";

/** Returns undefined if the path is missing or contains a symlink. */
export async function plainStat(path: string): Promise<Stats | undefined> {
  try {
    return (await realpath(path)) === path ? await lstat(path) : undefined;
  } catch {
    return undefined;
  }
}

export async function copyIfPresent(from: string, to: string, path: string): Promise<void> {
  if (!(await plainStat(join(from, path)))?.isFile()) return;
  await mkdir(dirname(join(to, path)), { recursive: true });
  await copyFile(join(from, path), join(to, path), constants.COPYFILE_FICLONE);
}

/** git objects never change, so they are hard-linked, as in a local clone. Across filesystems they are copied. */
export async function linkObjects(from: string, to: string, signal: AbortSignal): Promise<void> {
  if (!(await plainStat(from))?.isDirectory()) return;
  signal.throwIfAborted();
  await mkdir(to, { recursive: true });
  const entries = (await readdir(from, { withFileTypes: true })).filter(
    ({ name }) => !/^(info$|tmp|\.)/.test(name),
  );
  const linkOne = async ({ name }: { name: string }): Promise<void> => {
    const [source, target] = [join(from, name), join(to, name)];
    await link(source, target).catch(() => copyFile(source, target, constants.COPYFILE_FICLONE));
  };
  for (const linked of await Promise.allSettled(entries.filter((entry) => entry.isFile()).map(linkOne)))
    if (linked.status === "rejected") throw linked.reason;
  for (const { name } of entries.filter((entry) => entry.isDirectory()))
    await linkObjects(join(from, name), join(to, name), signal);
}

/** Changes the owner recursively. Hard-linked objects are skipped, since the source shares their inodes. */
export async function chownTree(directory: string, { uid, gid }: Stats): Promise<void> {
  for (const name of [...(await readdir(directory, { recursive: true })), ""]) {
    const stat = await lstat(join(directory, name));
    if (stat.isDirectory() || stat.nlink === 1) await lchown(join(directory, name), uid, gid);
  }
}
