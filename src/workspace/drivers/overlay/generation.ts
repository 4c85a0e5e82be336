/**
 * The upper directory of one mount of a workspace. A revert that swaps the mount begins a new generation.
 *
 *   workspaces/ID/mounts/GENERATION/upper           the live layer, relative to the tree that is mounted
 *   workspaces/ID/mounts/GENERATION/work            overlayfs's work directory
 *   workspaces/ID/mounts/GENERATION/mounting.json   the lower layer's description, in case the catalog is lost
 */

import { chmodSync, existsSync, statSync, writeFileSync } from "node:fs";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { failure, quote } from "../../../errors.js";
import { createStaging } from "../../../files/checkout/staging.js";
import type { DirectoryHandle } from "../../../files/directory.js";
import { erase } from "../../../files/erase.js";
import { metadataOf } from "../../../files/read-metadata.js";
import { attempt, setMetadata } from "../../../files/set-metadata.js";
import type { ByteString } from "../../../layers/encoding/bytes.js";
import { unlessMissing } from "../../../platform/disk.js";
import { using } from "../../../platform/files.js";
import { newId } from "../../../platform/ids.js";
import { makeDirectory } from "../../../platform/modes.js";
import { isOverlay } from "../../../platform/mounts.js";
import { openDirectory } from "../../../platform/native-files.js";
import type { Mounting, WorkspaceRow } from "../../../store/catalog/workspaces.js";
import { type Layout, workspaceDirectoryOf } from "../../../store/layout.js";
import type { Storage } from "../../../store/storage.js";
import { type CachedLayer, cacheOf } from "./cache/layer.js";
import { unsupported, type XattrNamespace } from "./support.js";
import { SyncList } from "./sync-list.js";

const DESCRIPTION = "mounting.json";

function generationsOf(layout: Layout, workspace: string): string {
  return join(workspaceDirectoryOf(layout, workspace), "mounts");
}

export function pathsOf(
  layout: Layout,
  workspace: string,
  generation: string,
): Record<"root" | "upper" | "work" | "index", string> {
  const root = join(generationsOf(layout, workspace), generation);
  return { root, upper: join(root, "upper"), work: join(root, "work"), index: join(root, "work", "index") };
}

/**
 * Without xattr support the mount would succeed, and fail only later, when a directory is deleted and recreated.
 */
export function checkFileSystem({ layout }: Storage, workspace: string, marks: XattrNamespace): void {
  const workspaceDirectory = workspaceDirectoryOf(layout, workspace);
  const probe = marks.replace("overlay.", "varve") as ByteString;
  const supportsXattrs = using(openDirectory(workspaceDirectory), (directory) =>
    attempt(() => {
      directory.setXattr(probe, probe);
      directory.removeXattr(probe);
    }),
  );
  const cache = statSync(cacheOf(layout), { throwIfNoEntry: false });
  const problem =
    (isOverlay(workspaceDirectory) && "is on an overlay itself") ||
    (!supportsXattrs && "is on a filesystem without xattrs") ||
    (cache &&
      cache.dev !== statSync(workspaceDirectory).dev &&
      "has its layers and its workspaces on different filesystems");
  if (problem)
    throw unsupported(
      "filesystem",
      `the store ${quote(layout.root)} ${problem}. Keep it on one ext4, XFS or btrfs`,
    );
}

/** An upper directory that is being filled. Nothing is mounted on it yet. */
export class NewGeneration {
  readonly mounting: Mounting;
  readonly upper: DirectoryHandle;
  /** The paths to sync, relative to the workspace's directory in the store. */
  readonly unsynced: SyncList;
  readonly #storage: Storage;
  readonly #root: string;

  private constructor(storage: Storage, workspace: string, mounting: Mounting, upper: DirectoryHandle) {
    this.mounting = mounting;
    this.upper = upper;
    this.unsynced = new SyncList(workspaceDirectoryOf(storage.layout, workspace));
    this.#storage = storage;
    this.#root = pathsOf(storage.layout, workspace, mounting.generation).root;
    const root = `mounts/${mounting.generation}`;
    for (const path of ["mounts", root, `${root}/${DESCRIPTION}`, this.relativeUpper]) this.unsynced.add(path);
  }

  get relativeUpper(): string {
    return `mounts/${this.mounting.generation}/upper`;
  }

  static async create(storage: Storage, workspace: string, layer: CachedLayer): Promise<NewGeneration> {
    const { key, roots, trusted, marks } = layer;
    const mounting: Mounting = { generation: newId(), layer: key, roots, trusted, marks, carry: null };
    const { root, upper, work } = pathsOf(storage.layout, workspace, mounting.generation);
    try {
      makeDirectory(work);
      writeFileSync(join(root, DESCRIPTION), JSON.stringify(mounting), { mode: 0o600 });
      chmodSync(join(root, DESCRIPTION), 0o600);
      return new NewGeneration(storage, workspace, mounting, createStaging(upper));
    } catch (error) {
      await erase(storage, root).catch(() => {});
      throw failure(error, "create the directory", root);
    }
  }

  async discard(): Promise<void> {
    await erase(this.#storage, this.#root);
  }
}

/** Gives `path` the mode, owner and xattrs of `model`, except for overlayfs's own xattrs. */
export function copyMetadata(path: string, model: string, marks: XattrNamespace): void {
  const metadata = using(openDirectory(model), (directory) => metadataOf(directory, directory.stat()));
  const xattrs = metadata.xattrs.filter(([name]) => !name.startsWith(marks));
  using(openDirectory(path), (directory) => {
    const own = directory.xattrs().filter(([name]) => name.startsWith(marks));
    setMetadata(directory, { ...metadata, xattrs: [...xattrs, ...own] }, { isNew: false, keepTime: true });
  });
}

/** The directories of a workspace's generations other than the given one. */
export async function otherGenerations({ layout }: Storage, workspace: string, current: string): Promise<string[]> {
  const names = (await unlessMissing(readdir(generationsOf(layout, workspace)))) ?? [];
  return names.filter((name) => name !== current).map((name) => pathsOf(layout, workspace, name).root);
}

/** Reads the description of a workspace's newest mount from disk. Returns undefined if it was never mounted. */
export async function findMounting(storage: Storage, workspace: string): Promise<Mounting | undefined> {
  // The kernel makes this directory anew for each mount.
  const mountedAt = (root: string): number => statSync(join(root, "work", "work")).ctimeMs;
  const roots = (await otherGenerations(storage, workspace, "")).filter((root) =>
    existsSync(join(root, "work", "work")),
  );
  const [newest] = roots.sort((a, b) => mountedAt(b) - mountedAt(a));
  const text = newest && (await unlessMissing(readFile(join(newest, DESCRIPTION), "utf8")));
  return text ? JSON.parse(text) : undefined;
}

/** The path of a marker file, which means that the workspace's mount may still show a layer that was set aside. */
export function staleFileOf(layout: Layout, id: string, { generation }: Mounting): string {
  return join(pathsOf(layout, id, generation).root, "stale");
}

export function hasStaleMount(layout: Layout, { id, mounting }: WorkspaceRow): boolean {
  return mounting !== undefined && existsSync(staleFileOf(layout, id, mounting));
}
