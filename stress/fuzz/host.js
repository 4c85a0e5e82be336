/** A store that takes the inputs, and the checks on what each of them did to it. */
import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { bytesOf, readDisk, readSnapshot } from "../../test/support/disk.js";
import { CANARY } from "./files.js";
import { attempt } from "./verdict.js";

/** Low, so that an input which is within them can also be forked and read. */
export const LIMITS = { maxEntries: 2000, maxBytes: 4 * 1024 * 1024 };
const FIELDS = { owner: ["uid", "gid"], mode: ["mode"], mtime: ["mtimeNs"], xattrs: ["xattrs"] };

/** Bytes as a stream that comes in pieces of any size. */
export async function* streamOf(dice, bytes) {
  const step = dice.pick([97, 512, 4099, 65536]) + (bytes.length >> 6);
  for (let at = 0; at < bytes.length; at += step) yield bytes.subarray(at, at + step);
}

/** The real disk without its syncs, which are the business of the test for power loss. */
function quickDisk({ realDisk }) {
  const skip = async () => {};
  return {
    ...realDisk,
    syncDirectory: skip,
    create: async (path) => ({ ...(await realDisk.create(path)), sync: skip }),
  };
}

/** Holds a directory to a view. It may fall short only where the workspace says so. */
function checkDirectory(path, view, unapplied) {
  const isClosed = ({ type, mode }) => (type === "file" ? !(mode & 0o400) : type === "directory" && ~mode & 0o500);
  if (process.getuid() !== 0 && Object.values(view).some(isClosed)) return;
  const [found, wanted] = [readDisk(path), structuredClone(view)];
  for (const { path, fields } of unapplied) {
    if (fields.includes("entry")) delete wanted[path];
    else for (const key of fields.flatMap((field) => FIELDS[field])) wanted[path][key] = found[path][key];
  }
  assert.deepEqual(found, wanted);
  for (const { type, mode } of Object.values(found))
    assert(type === "directory" || (!(mode & 0o6000) && !type.endsWith("device")), "A privilege was applied.");
}

/** Whether a fork failed on something that is valid, but more than this filesystem holds. */
function isBeyondFilesystem({ details: { errno, path } }, views) {
  return views.some(
    (view) =>
      Object.hasOwn(view, path) &&
      (errno === "ENAMETOOLONG"
        ? bytesOf(path.split("/").at(-1)).length > 255
        : errno === "ENOSPC" && JSON.stringify(view[path].xattrs).length > 4000),
  );
}

/** Whether its name is that of a whiteout, or too long to get one. */
function isBeyondOci(path) {
  const name = path.split("/").at(-1);
  return name.startsWith(".wh.") || bytesOf(name).length > 1020;
}

export class Host {
  #varve;
  #root;

  /** `fill` may put files in the store's directory first. */
  static async open(varve, fill) {
    const host = new Host();
    host.#varve = varve;
    host.#root = resolve(mkdtempSync("store-"));
    fill?.(host.#root);
    host.store = await varve.openStoreOver({ disk: quickDisk(varve) }, host.#root, { threads: 0 });
    return host;
  }

  async close() {
    await this.store.close();
    rmSync(this.#root, { recursive: true });
  }

  async #contents() {
    const files = ["packs", "leases"].map((folder) => readdirSync(`${this.#root}/${folder}`));
    const { size, mtimeMs } = statSync(`${this.#root}/catalog.db-wal`);
    return { files, size, mtimeMs, snapshots: await this.store.snapshots.list() };
  }

  /** Like `attempt`, for a call that adds snapshots. A refusal must leave the store as it was. */
  async receive(call, ...alsoAllowed) {
    const before = await this.#contents();
    const outcome = await attempt(call, ...alsoAllowed);
    if (outcome.refusal) assert.deepEqual(await this.#contents(), before, "A refused input changed the store.");
    return outcome;
  }

  import(from, options, ...alsoAllowed) {
    return this.receive(() => this.#varve.importImage(this.store, from, { ...LIMITS, ...options }), ...alsoAllowed);
  }

  /**
   * Checks what an input added, and removes it. `expected` has each snapshot's files and state, where they are known.
   * Only if the files were cut as the format says, `isCanonical`, must a fork also find them unchanged.
   */
  async examine(dice, { snapshots, added }, { expected, isCanonical = true }) {
    const { store } = this;
    assert.deepEqual((await store.verify({ full: true })).problems, []);
    const views = await this.viewsOf(snapshots);
    if (expected) assert.deepEqual(views, expected);
    const index = dice.below(snapshots.length);
    await this.#fork(snapshots[index], views[index], isCanonical);
    if (dice.chance(0.3)) await this.#sendAround(dice, snapshots[index], views[index].files);
    await this.#remove(added);
    assert.deepEqual(readdirSync(CANARY), [], "Something was written outside the workspace.");
  }

  async viewsOf(snapshots) {
    const views = [];
    for (const { id } of snapshots)
      views.push({ files: await readSnapshot(this.store, id), state: await readSnapshot(this.store, id, "state") });
    return views;
  }

  async #remove(ids) {
    for (const id of ids.toReversed()) await this.store.snapshots.remove(id);
  }

  async #fork({ id, compat }, view, isCanonical) {
    const { workspaces } = this.store;
    const ws = await workspaces.create({ from: id, compat, path: resolve("fork") }).catch((error) => {
      if (!error.details || !isBeyondFilesystem(error, [view.files, view.state])) throw error;
    });
    if (!ws) return;
    const unapplied = await ws.unapplied();
    for (const [area, path] of Object.entries({ files: ws.path, state: ws.statePath }))
      checkDirectory(
        path,
        view[area],
        unapplied.filter((each) => each.area === area),
      );
    for await (const change of ws.changes({ rescan: true }))
      assert(!isCanonical, `A new fork has ${JSON.stringify(change)}.`);
    await workspaces.destroy(ws.id, { deleteFiles: true, discard: true });
  }

  /** Whatever varve accepted it can export, and whatever it exported it reads. */
  async #sendAround(dice, { id }, files) {
    const { exportImage, importImage } = this.#varve;
    const [format, stream] = [dice.pick(["varve", "tar", "oci"]), new PassThrough()];
    const [sent, bytes] = await Promise.allSettled([
      exportImage(this.store, id, stream, { format }),
      buffer(stream),
    ]);
    if (format === "oci" && isBeyondOci(sent.reason?.details?.path ?? "")) return;
    if (sent.reason) throw sent.reason;
    const { snapshots, added } = await importImage(this.store, streamOf(dice, bytes.value), { format });
    const kept = structuredClone(files);
    if (format !== "varve") for (const { xattrs } of Object.values(kept)) delete xattrs["security.selinux"];
    assert.deepEqual(await readSnapshot(this.store, snapshots.at(-1).id), kept);
    await this.#remove(added);
  }
}
