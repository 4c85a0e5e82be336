/** Mounts a workspace as its row describes, and unmounts it. The caller holds the workspace lock. */

import { close, existsSync } from "node:fs";
import { mkdir, readdir } from "node:fs/promises";
import { promisify } from "node:util";
import { errnoOf, failure, invalid, quote, VarveError } from "../../../errors.js";
import { findDirectory, handleOf } from "../../../files/directory.js";
import { erase } from "../../../files/erase.js";
import { attempt } from "../../../files/set-metadata.js";
import type { ByteString } from "../../../layers/encoding/bytes.js";
import { isContent, unlessMissing } from "../../../platform/disk.js";
import { using } from "../../../platform/files.js";
import { closeUnlocked } from "../../../platform/host-locks.js";
import { isOverlay, mountAt, mountOverlay, type OverlayMount, unmount } from "../../../platform/mounts.js";
import { openDirectory } from "../../../platform/native-files.js";
import { poll } from "../../../platform/waiting.js";
import type { Mounting, WorkspaceRow } from "../../../store/catalog/workspaces.js";
import { type Context, task } from "../../../store/context.js";
import type { Storage } from "../../../store/storage.js";
import { holdLayer } from "./cache/cache.js";
import { lowerDirectories, readLayer } from "./cache/layer.js";
import { carryPaths } from "./carry.js";
import { pathsOf } from "./generation.js";
import { checkNamespace, notPermitted, unsupported } from "./support.js";

/** A child that is being spawned, or a namespace that is ending, keeps a mount busy for a moment. */
const TIMEOUT_MS = 1000;

export type Mountable = WorkspaceRow & { mounting: Mounting };

export const mountLayers = task("mountLayers", (_context, overlay: OverlayMount): void => mountOverlay(overlay));
export const unmountLayers = task("unmountLayers", (_context, point: string) => unmount(point));

/** Releases a mount that `detach` has detached. This syncs the store's filesystem, on one of libuv's threads. */
export const finishUnmount: (root: number) => Promise<void> = promisify(close);

const sourceOf = ({ id }: Mountable): string => `varve-${id}`;

export function upperOf({ layout }: Pick<Context, "layout">, { id, mounting }: Mountable): string {
  return pathsOf(layout, id, mounting.generation).upper;
}

/**
 * Whether the row's generation is mounted at the path. An overlay's root has its upper directory's inode number.
 */
export function isMounted(context: Context, row: Mountable): boolean {
  const inodeOf = (path: string): string[] => findDirectory(path)?.identity.split(/:(.*)/) ?? [];
  const [[device, inode], [upperDevice, upperInode]] = [inodeOf(row.path), inodeOf(upperOf(context, row))];
  return inode !== undefined && inode === upperInode && device !== upperDevice && isOverlay(row.path);
}

function mountBusy({ id, name, path }: Mountable): VarveError {
  const message = `The workspace ${quote(name)} cannot be unmounted: a process has an open file or its working directory in ${quote(path)}, or another mount is inside it or refers to it. Stop that process or remove that mount first.`;
  return new VarveError("WORKSPACE_BUSY", message, { reason: "mount-busy", workspace: id, name, path });
}

/**
 * Detaches the mount, and returns the descriptor for `finishUnmount`. Returns undefined if the mount stays busy.
 */
export function tryDetach({ pool }: Storage, row: Mountable, timeoutMs: number): Promise<number | undefined> {
  closeUnlocked();
  return poll(() => pool.run(unmountLayers, row.path, { urgent: true }), timeoutMs).catch((error) => {
    if (errnoOf(error) === "EPERM") throw notPermitted(error);
    // A user namespace cannot undo a mount that it inherited.
    if (errnoOf(error) !== "EINVAL") throw error;
    return undefined;
  });
}

export async function detach(storage: Storage, row: Mountable, timeoutMs = TIMEOUT_MS): Promise<number> {
  const root = await tryDetach(storage, row, timeoutMs);
  if (root === undefined) throw mountBusy(row);
  return root;
}

/** Unmounts whichever generation of the workspace is at its path, if any is. */
export async function unmountAny(storage: Storage, row: Mountable): Promise<void> {
  while (mountAt(row.path)?.source === sourceOf(row)) await finishUnmount(await detach(storage, row));
}

/** A mount would hide any files that a program wrote to the directory while nothing was mounted. */
export async function checkMountPointEmpty(path: string): Promise<void> {
  const [stray] = (await readdir(path)).filter(isContent);
  if (stray === undefined) return;
  const message = `${quote(path)} holds files that are not the workspace's, and that its mount hides, such as ${quote(stray)}. Move them away.`;
  throw invalid(message, { reason: "not-empty", path });
}

/**
 * Removes an upper directory's references to its original lower inodes, which a copy of the store does not have.
 */
async function clearOrigin(storage: Storage, row: Mountable): Promise<void> {
  const { upper, work, index } = pathsOf(storage.layout, row.id, row.mounting.generation);
  if (await hasIndex(index)) {
    const message = `The workspace ${quote(row.name)} cannot be mounted: its cached layers have been copied or deleted, and it has changes to hard-linked files, which depend on them. Its changed files are in ${quote(upper)}. Copy what you need, then destroy it.`;
    throw new VarveError("IO", message, { reason: "stale-layers", errno: "ESTALE", path: upper });
  }
  using(openDirectory(upper), (directory) => {
    const origin = `${row.mounting.marks}origin` as ByteString;
    if (directory.xattrs().some(([name]) => name === origin)) attempt(() => directory.removeXattr(origin));
  });
  await erase(storage, work);
}

/** Whether overlayfs's index links any file in the upper directory to its other names in a lower layer. */
export async function hasIndex(index: string): Promise<boolean> {
  // Names that start with "#" are temporary files, and the whiteout that all other whiteouts are links to.
  return ((await unlessMissing(readdir(index))) ?? []).some((name) => !name.startsWith("#"));
}

function explain(error: unknown, { id, name, path }: Mountable): VarveError {
  switch (errnoOf(error)) {
    case "EPERM":
    case "EACCES":
      return notPermitted(error);
    case "ENODEV":
      return unsupported("kernel", "the kernel has no overlayfs", error);
    case "EINVAL":
      return unsupported("filesystem", "the kernel refuses the store's filesystem for it (see dmesg)", error);
    case "EBUSY": {
      const message = `The workspace ${quote(name)} is mounted elsewhere, such as in another mount namespace. Use it from there, or unmount it there.`;
      return new VarveError("WORKSPACE_BUSY", message, { reason: "mounted-elsewhere", workspace: id, name });
    }
    default:
      return failure(error instanceof VarveError ? (error.cause ?? error) : error, "mount the workspace at", path);
  }
}

/** Moves in the paths that the row lists as still to be carried over from another generation. */
export async function finishCarry({ context, layout }: Storage, row: Mountable): Promise<void> {
  const { carry } = row.mounting;
  if (!carry) return;
  const [from, to] = [pathsOf(layout, row.id, carry.from).upper, handleOf(upperOf(context, row))];
  await carryPaths(context, from, to, carry.paths);
}

/** Mounts the workspace. The caller has checked that the mount point is free. */
export async function mount(storage: Storage, row: Mountable, { mayBeElsewhere = true } = {}): Promise<void> {
  const { layout, pool } = storage;
  const { generation, layer: key, marks } = row.mounting;
  const { upper, work } = pathsOf(layout, row.id, generation);
  let layer = readLayer(layout, key);
  if (!layer) {
    // The row protects the layer from eviction, so the lease can be released at once.
    const rebuilt = await holdLayer(storage, row.mounting, [], {}, key);
    rebuilt.release();
    layer = rebuilt.layer;
  }
  await finishCarry(storage, row);
  const isRoot = marks === "trusted.overlay.";
  // A user namespace gets no index, but asking for one is what makes the kernel refuse a second mount.
  const index = isRoot || mayBeElsewhere ? "index=on" : "index=off";
  const options = [isRoot ? "redirect_dir=on" : "userxattr", index, "metacopy=off", "nfs_export=off"];
  const overlay = {
    source: sourceOf(row),
    point: row.path,
    lower: lowerDirectories(layout, layer),
    upper,
    work,
    options,
  };
  const deadline = performance.now() + TIMEOUT_MS;
  let isOriginCleared = false;
  const attemptMount = async (): Promise<true | undefined> => {
    try {
      if (!existsSync(work)) await mkdir(work, 0o700);
      await pool.run(mountLayers, overlay, { urgent: true });
      return true;
    } catch (error) {
      if (errnoOf(error) === "EBUSY" && performance.now() < deadline) return undefined;
      if (errnoOf(error) !== "ESTALE" || isOriginCleared) throw explain(error, row);
    }
    await clearOrigin(storage, row);
    isOriginCleared = true;
    return undefined;
  };
  await poll(attemptMount, Number.POSITIVE_INFINITY);
}

/** Mounts a detached workspace, as after a reboot. `clear` first removes varve's own files from the mount point. */
export async function mountAgain(storage: Storage, row: Mountable, clear: () => Promise<void>): Promise<void> {
  checkNamespace(row.mounting.marks);
  // A revert in another mount namespace leaves an older generation mounted in this one.
  await unmountAny(storage, row);
  if (!findDirectory(row.path)) {
    await mkdir(row.path, { recursive: row.managed }).catch((cause) => {
      const message = `The workspace ${quote(row.name)} cannot be mounted, since ${quote(row.path)} is missing and cannot be made. Its files are safe in the store. Make that directory, or update the workspace's path.`;
      throw new VarveError(
        "IO",
        message,
        { reason: "missing-directory", errno: errnoOf(cause), path: row.path },
        { cause },
      );
    });
  }
  await clear();
  await checkMountPointEmpty(row.path);
  await mount(storage, row);
}
