/** Lists the commits that the refs and reflogs of a git directory and its submodules refer to. */

import { join, type Name, type Path } from "../../layers/encoding/paths.js";
import type { Storage } from "../../store/storage.js";
import type { DirectoryHandle } from "../directory.js";
import type { GitFiles } from "./files.js";
import { walk } from "./walk.js";

export interface Commits {
  /**
   * Commit hashes. An unreadable file is represented by its path, size and mtime, so that a change to it is still
   * detected.
   */
  held: Set<string>;
  /** The commits of remote-tracking branches, which the remote has too. */
  remote: Set<string>;
}

/** A loose ref, a line of `packed-refs`, or a reflog's entry with its old and its new value. */
const LINE = /^([0-9a-f]{40,64})(?: ([0-9a-f]{40,64}) | (refs\/remotes\/)|\s|$)/gm;

export async function commitsIn(
  storage: Storage,
  handle: DirectoryHandle,
  files: GitFiles,
  start: Path,
): Promise<Commits> {
  const commits: Commits = { held: new Set(), remote: new Set() };
  const addUnread = (path: Path): void => {
    const stat = files.stat(files.absolute(path));
    commits.held.add(`${path}:${stat?.size}:${stat?.mtime}.${stat?.mtimeNs}`);
  };
  for await (const { path, directory, files: names, directories } of walk(storage, handle, start)) {
    const inner = `${path.slice(start.length)}/`;
    const holdsRefs = /(^|\/)(refs|logs)\//.test(inner);
    const isRemote = /(^|\/)refs\/remotes\//.test(inner);
    if (!directory) addUnread(path);
    if (!holdsRefs && names.includes("HEAD" as Name))
      for (const name of ["objects", "lfs"]) directories.delete(name as Name);
    for (const name of names) {
      const file = join(path, name);
      if (name === "tables.list") addUnread(file);
      if (!holdsRefs && name !== "HEAD" && name !== "packed-refs") continue;
      const isRead = await files.scan(files.absolute(file), (lines) => {
        for (const [, first, second, isPackedRemote] of lines.matchAll(LINE))
          for (const hash of [first, second])
            if (hash && /[^0]/.test(hash)) commits[isRemote || isPackedRemote ? "remote" : "held"].add(hash);
      });
      if (!isRead) addUnread(file);
      await storage.context.timeSlice.yieldIfOver();
    }
  }
  return commits;
}
