import type { StageItem } from "../../../files/checkout/items.js";
import { fromByteString } from "../../../layers/encoding/bytes.js";
import { type Path, ROOT } from "../../../layers/encoding/paths.js";
import { syncFileSystem, syncPath } from "../../../platform/disk.js";
import { TaskGroup } from "../../../platform/task-group.js";

const MAX_SINGLE_SYNCS = 256;
const MAX_PATH_BYTES = 2048;
/** Leaves one of libuv's four threads to the host. */
const WIDTH = 3;

/**
 * Makes a new directory tree durable. A few entries are fsynced one by one, since syncfs would also wait for other
 * processes' writes.
 */
export class SyncList {
  readonly #root: string;
  /** Undefined once the whole filesystem must be synced. */
  #paths: Path[] | undefined = [ROOT];

  constructor(root: string) {
    this.#root = root;
  }

  add(path: string): void {
    if (path.length > MAX_PATH_BYTES || this.#paths?.length === MAX_SINGLE_SYNCS) this.#paths = undefined;
    this.#paths?.push(path as Path);
  }

  /** Adds an item staged in `directory`. An entry that cannot be opened for fsync is synced with its parent. */
  addItem(directory: string, { at, entry }: StageItem): void {
    if (entry.type === "file" || entry.type === "directory") this.add(`${directory}/${at}`);
  }

  async sync(): Promise<void> {
    if (!this.#paths) return syncFileSystem(this.#root);
    const root = Buffer.from(`${this.#root}/`);
    await TaskGroup.each(WIDTH, undefined, this.#paths, (path) =>
      syncPath(Buffer.concat([root, fromByteString(path)])),
    );
  }
}
