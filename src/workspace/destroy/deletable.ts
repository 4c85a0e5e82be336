/** Deletion cannot be rolled back, so these checks look beforehand for anything that would stop it halfway. */
import { accessSync, constants, statSync } from "node:fs";
import { dirname } from "node:path";
import { errnoOf, quote, throwIfAborted, VarveError } from "../../errors.js";
import { findDirectory } from "../../files/directory.js";
import { walk } from "../../files/git/walk.js";
import { fromText, type Path, ROOT, toText } from "../../layers/encoding/paths.js";
import type { Storage } from "../../store/storage.js";

const STICKY = 0o1000;

function refusal(path: string, errno: string): VarveError {
  const shown = toText(path as Path);
  const why = errno === "EACCES" ? "permission is denied" : "it is immutable, or on a read-only filesystem";
  const message = `Cannot delete ${quote(shown)}: ${why}. The workspace is as it was.`;
  return new VarveError("IO", message, { errno, path: shown });
}

/** Returns the errno that a write to the path would fail with, if any. */
function writeError(path: string): string | undefined {
  try {
    return void accessSync(Buffer.from(path, "latin1"), constants.W_OK);
  } catch (error) {
    return errnoOf(error);
  }
}

function checkMutable(path: string): void {
  const errno = writeError(path);
  if (errno === "EPERM" || errno === "EROFS") throw refusal(path, errno);
}

/** access(2) checks the real user, so the mode bits are used when the effective user differs. */
function mayWrite(path: string, { mode, uid, gid }: { mode: number; uid: number; gid: number }): boolean {
  const user = process.geteuid?.();
  if (user === process.getuid?.()) return writeError(path) !== "EACCES";
  const isMember = gid === process.getegid?.() || process.getgroups?.().includes(gid);
  return user === 0 || Boolean(mode & (uid === user ? 0o200 : isMember ? 0o020 : 0o002));
}

/** Throws unless the directory and everything below it can be deleted, apart from other mounts and the store. */
export async function checkDeletable(storage: Storage, path: string, signal?: AbortSignal): Promise<void> {
  const handle = findDirectory(path);
  if (!handle) return;
  const root = fromText(path);
  const user = process.geteuid?.() ?? 0;
  const isOurs = ({ uid }: { uid: number }): boolean => user === 0 || uid === user;
  for await (const { path: inner, directory, files, directories } of walk(storage, handle, ROOT)) {
    throwIfAborted(signal);
    const at = inner === ROOT ? root : `${root}/${inner}`;
    const stat = directory?.stat() ?? statSync(Buffer.from(at, "latin1"), { throwIfNoEntry: false });
    if (!stat) continue;
    checkMutable(at);
    const names = [...files, ...directories];
    // The mode of a directory that this user owns does not matter, since deletion changes it as needed.
    if (!isOurs(stat) && (!directory || (names.length > 0 && !mayWrite(at, stat)))) throw refusal(at, "EACCES");
    const guarded = !isOurs(stat) && stat.mode & STICKY ? names : [];
    const foreign = guarded.find((name) => !isOurs(directory?.statOf(name) ?? { uid: user }));
    if (foreign !== undefined) throw refusal(`${at}/${foreign}`, "EACCES");
    await storage.context.timeSlice.each(files, (name) => {
      if (writeError(`${at}/${name}`) !== "EPERM") return;
      const file = directory?.statOf(name);
      if (file?.type === "file" && !file.isMount) throw refusal(`${at}/${name}`, "EPERM");
    });
  }
}

/** Throws unless the directory itself can be unlinked from its parent. */
export function checkRemovable(path: string): void {
  const [handle, parent] = [findDirectory(path), dirname(path)];
  if (!handle) return;
  const stat = statSync(parent);
  checkMutable(fromText(parent));
  if (!mayWrite(fromText(parent), stat)) throw refusal(fromText(path), "EACCES");
}
