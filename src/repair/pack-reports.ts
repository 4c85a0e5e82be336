/** Lists the pack files, and reads them in parallel. */
import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import type { VerifyOptions } from "../api/repair.js";
import { unlessMissing } from "../platform/disk.js";
import { meter } from "../platform/progress.js";
import { batches, TaskGroup } from "../platform/task-group.js";
import { packIn } from "../store/layout.js";
import type { Storage } from "../store/storage.js";
import { type PackReport, readPacks } from "./read-pack.js";

const JOB_BYTES = 4 * 1024 * 1024;
/** Opening a pack takes about as long as reading this much of it. */
const PACK_COST = 16 * 1024;
/** The approximate fraction of a pack that its index takes. */
const INDEX_SHARE = 1 / 64;
const INLINE_BYTES = 2 * 1024 * 1024;

export interface PackFile {
  name: string;
  path: string;
  size: number;
}

export async function packFilesIn(directory: string): Promise<PackFile[]> {
  const files: PackFile[] = [];
  for (const file of (await unlessMissing(readdir(directory))) ?? []) {
    const [name, path] = [packIn(file), join(directory, file)];
    const found = await unlessMissing(stat(path));
    if (name && found?.isFile()) files.push({ name, path, size: found.size });
  }
  return files;
}

/** Reads packs on all threads. A pack never changes, so each is read once however often it is asked for. */
export class PackReports {
  readonly #storage: Storage;
  readonly #options: VerifyOptions;
  readonly #reports = new Map<string, PackReport>();

  constructor(storage: Storage, options: VerifyOptions) {
    this.#storage = storage;
    this.#options = options;
  }

  async of<File extends PackFile>(files: readonly File[]): Promise<[File, PackReport][]> {
    const { pool } = this.#storage;
    const { full = false, signal } = this.#options;
    const unread = files.filter(({ path }) => !this.#reports.has(path));
    const costOf = ({ size }: PackFile): number => PACK_COST + size * (full ? 1 : INDEX_SHARE);
    const bytesIn = (some: readonly PackFile[]): number => some.reduce((sum, { size }) => sum + size, 0);
    const heavy = unread.reduce((sum, file) => sum + costOf(file), 0) > INLINE_BYTES;
    const advance = meter(this.#options, "verify", "bytes", bytesIn(unread));
    await TaskGroup.each(pool.width, signal, batches(unread, JOB_BYTES, costOf), async (batch) => {
      const paths = batch.map(({ path }) => path);
      const reports = await pool.run(readPacks, { paths, full }, { heavy });
      for (const [index, path] of paths.entries()) this.#reports.set(path, reports[index] as PackReport);
      advance(bytesIn(batch));
    });
    return files.map((file) => [file, this.#reports.get(file.path) as PackReport]);
  }
}
