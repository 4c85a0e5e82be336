// Live files. A command may swap any directory for a symlink at any moment, so checking a path and then using it is not
// safe. Each name is opened without following links, relative to its directory's descriptor, by way of Linux's /proc.
import { createHash, randomUUID } from "node:crypto";
import { constants } from "node:fs";
import { chmod, lstat, mkdir, open, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { refusal } from "./http.js";

/** Gives a descriptor without opening the thing itself, which for a FIFO would block. Node has no name for it. */
const O_PATH = 0o10000000;
const PIN = O_PATH | constants.O_NOFOLLOW;

/** Short enough that no upload is deeper than a snapshot can be. */
const MAX_PATH_LENGTH = 4000;

const pathOf = (handle) => `/proc/self/fd/${handle.fd}`;

/** The names in a client's path. A leading "/" is the sandbox's root. */
export function namesIn(path = "") {
  if (path.length > MAX_PATH_LENGTH) throw refusal("INVALID_ARGUMENT", "The path is too long.");
  const names = path.split("/").filter((name) => name !== "" && name !== ".");
  if (names.length > 0 && !names.includes("..") && !path.includes("\0") && !path.endsWith("/")) return names;
  throw refusal("INVALID_ARGUMENT", "Give ?path= a file's path from the sandbox's root, without \"..\".");
}

function notAFile(names) {
  const path = JSON.stringify(names.join("/"));
  return refusal("INVALID_ARGUMENT", `${path} is not a file in plain directories. Symlinks are not followed.`);
}

/** Calls `work` with a path to the last name that can lead nowhere else, as long as that name is not followed. */
async function beneath(root, names, { create = false }, work) {
  let directory;
  try {
    directory = await open(root, PIN | constants.O_DIRECTORY);
    for (const name of names.slice(0, -1)) {
      const parent = directory;
      const path = `${pathOf(parent)}/${name}`;
      if (create) await mkdir(path).catch((error) => error.code === "EEXIST" || Promise.reject(error));
      directory = await open(path, PIN | constants.O_DIRECTORY);
      await parent.close();
    }
    return await work(`${pathOf(directory)}/${names.at(-1)}`);
  } catch (error) {
    if (error.code === "ENOENT") throw refusal("PATH_NOT_FOUND", `There is no ${JSON.stringify(names.join("/"))}.`);
    if (error.code === "ENAMETOOLONG") throw refusal("INVALID_ARGUMENT", "A name in the path is too long.");
    throw ["ENOTDIR", "ELOOP", "EISDIR"].includes(error.code) ? notAFile(names) : error;
  } finally {
    await directory?.close();
  }
}

/** A file as `sendFile` takes it. */
export async function openLive(root, names) {
  const pinned = await beneath(root, names, {}, (path) => open(path, PIN));
  try {
    const stats = await pinned.stat({ bigint: true });
    if (!stats.isFile()) throw notAFile(names);
    const file = await open(pathOf(pinned));
    return {
      size: Number(stats.size),
      version: `${stats.ino}-${stats.size}-${stats.ctimeNs}`,
      read: (range) => file.createReadStream(range),
      close: () => file.close(),
    };
  } finally {
    await pinned.close();
  }
}

/** An upload grows outside the sandbox, where no command or snapshot sees it, and goes in by one rename. */
export class Uploads {
  #directory;

  /** The directory must be on the sandboxes' filesystem. What a killed daemon left in it is deleted. */
  static async open(directory) {
    await rm(directory, { recursive: true, force: true });
    await mkdir(directory, { mode: 0o700 });
    const uploads = new Uploads();
    uploads.#directory = directory;
    return uploads;
  }

  /** Takes in the whole body, then calls `commit(place)`, in which `place(root, names)` moves it in. */
  async receive(body, commit) {
    const staged = join(this.#directory, randomUUID());
    const hash = createHash("sha256");
    let size = 0;
    const file = await open(staged, "wx");
    try {
      for await (const block of body) {
        hash.update(block);
        size += block.length;
        await file.appendFile(block);
      }
      await file.sync();
      await commit((root, names) =>
        beneath(root, names, { create: true }, async (path) => {
          const old = await lstat(path).catch(() => undefined);
          if (old?.isFile()) await chmod(staged, old.mode & 0o777);
          // This replaces a symlink or a hard link, and never writes through it.
          await rename(staged, path);
        }),
      );
      return { size, hash: `sha256:${hash.digest("hex")}` };
    } finally {
      await file.close();
      await rm(staged, { force: true });
    }
  }
}
