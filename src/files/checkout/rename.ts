/**
 * Renames that work despite a read-only directory that we own, or an overlay that refuses to rename a directory.
 */

import { errnoOf, failure, VarveError } from "../../errors.js";
import { join, type Name, namesOf, type Path, ROOT } from "../../layers/encoding/paths.js";
import { type Directory, type Inode, using } from "../../platform/files.js";
import { metadataOf } from "../read-metadata.js";
import { attempt, setMetadata } from "../set-metadata.js";

const OWNER_WRITE = 0o200;

export type EntryLocation = [parent: Directory, name: Name];

/**
 * The error for a swap that failed and could not be rolled back. The journal stays, and the workspace's next use
 * finishes the swap.
 */
export function halfSwapped(cause: unknown): VarveError {
  const message = `${failure(cause).message} The workspace is half reverted; its next use will finish the revert, and keep what is written until then.`;
  return new VarveError("IO", message, { ...failure(cause).details, reason: "half-swapped" }, { cause });
}

export function isHalfSwapped(error: unknown): boolean {
  return failure(error).details.reason === "half-swapped";
}

/** Opens a directory, creating it and any missing parents. */
export function makeDirectories(root: Directory, path: Path, mode: number): Directory {
  return namesOf(path).reduce(
    (above, name) =>
      using(above, () => {
        try {
          above.createDirectory(name, mode);
        } catch (error) {
          if (errnoOf(error) !== "EEXIST") throw error;
        }
        return above.openDirectory(name);
      }),
    root.openDirectory(ROOT),
  );
}

/** Opens a directory in `to`, creating it and any missing parents with the metadata that they have in `from`. */
export function mirrorDirectories(from: Directory, to: Directory, path: Path): Directory {
  for (let [at, names] = [ROOT, namesOf(path)]; names.length > 0; ) {
    const [above, name] = [at, names.shift() as Name];
    at = join(above, name);
    using(to.openDirectory(above), (parent) => {
      if (parent.statOf(name)) return;
      const metadata = using(from.openDirectory(at), (model) => metadataOf(model, model.stat()));
      const mode = metadata.mode | 0o700;
      using(makeDirectories(parent, name, 0o700), (made) =>
        setMetadata(made, { ...metadata, mode }, { isNew: true, keepTime: true }),
      );
    });
  }
  return to.openDirectory(path);
}

/** Fails with EEXIST if the destination exists. */
export function move(from: EntryLocation, to: EntryLocation): void {
  const rename = (): boolean => {
    moveOut(from, to);
    return true;
  };
  withWritePermission(rename, from, to);
}

/** Exchanges two entries atomically. Returns false if the filesystem does not support that. */
export function exchange(here: EntryLocation, there: EntryLocation): boolean {
  return withWritePermission(() => here[0].exchange(here[1], ...there), here, there);
}

/**
 * overlayfs may refuse to rename a directory of a lower layer. Its entries are then moved one by one, and moved
 * back on failure.
 */
function moveOut([parent, name]: EntryLocation, [to, newName]: EntryLocation): void {
  try {
    parent.move(name, to, newName);
    return;
  } catch (error) {
    if (errnoOf(error) !== "EXDEV") throw error;
  }
  to.createDirectory(newName, 0o700);
  using(parent.openDirectory(name), (old) =>
    using(to.openDirectory(newName), (copy) => {
      const metadata = metadataOf(old, old.stat());
      const moved: Name[] = [];
      try {
        for (const child of old.list().names) {
          moveOut([old, child], [copy, child]);
          moved.push(child);
        }
        setMetadata(copy, metadata, { isNew: false, keepTime: false });
        parent.remove(name, true);
      } catch (error) {
        try {
          for (const child of moved) copy.move(child, old, child);
          setMetadata(old, metadata, { isNew: false, keepTime: false });
        } catch {
          throw halfSwapped(error);
        }
        throw error;
      }
    }),
  );
}

/** Makes a directory writable by its owner. Returns the mode to restore, if the mode was changed. */
function makeWritable(inode: Inode): number | undefined {
  const { type, mode } = inode.stat();
  const isReadOnly = type === "directory" && !(mode & OWNER_WRITE);
  return isReadOnly && attempt(() => inode.chmod(mode | OWNER_WRITE)) ? mode : undefined;
}

function makeWritableAt([parent, name]: EntryLocation): number | undefined {
  return parent.statOf(name) && using(parent.openInode(name), makeWritable);
}

function restoreModeAt([parent, name]: EntryLocation, mode: number | undefined): void {
  if (mode === undefined) return;
  using(parent.openInode(name), (inode) => inode.stat().type === "directory" && inode.chmod(mode));
}

/**
 * Runs a rename or an exchange, which needs write permission on both parents and on any directory that it moves. On
 * EACCES, it grants the owner that permission temporarily and tries again.
 */
function withWritePermission(rename: () => boolean, here: EntryLocation, there: EntryLocation): boolean {
  try {
    return rename();
  } catch (error) {
    if (errnoOf(error) !== "EACCES") throw error;
  }
  const parents = [here[0], there[0]].map((parent) => [parent, makeWritable(parent)] as const);
  const [hereMode, thereMode] = [makeWritableAt(here), makeWritableAt(there)];
  let renamed = false;
  try {
    renamed = rename();
    return renamed;
  } finally {
    restoreModeAt(renamed ? there : here, hereMode);
    restoreModeAt(renamed ? here : there, thereMode);
    for (const [parent, mode] of parents) if (mode !== undefined) parent.chmod(mode);
  }
}
