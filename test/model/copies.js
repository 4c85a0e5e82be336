/** The oracle's content: plain copies of directories, `{ path, entries }`, which are never changed once made. */
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { readDisk } from "../support/disk.js";

export class Copies {
  constructor(root) {
    this.root = root;
    this.empty = { path: mkdtempSync(join(root, "copy-")), entries: {} };
  }

  of(directory, change = () => {}) {
    const path = mkdtempSync(join(this.root, "copy-"));
    execFileSync("cp", ["-a", `${directory}/.`, path]);
    change(path);
    return { path, entries: readDisk(path) };
  }

  /** `live`, with one path as `saved` has it. A directory on the way is live's if it has one, else saved's. */
  grafted(live, saved, path) {
    const above = [];
    for (let at = dirname(path); at !== "."; at = dirname(at)) above.unshift(at);
    const isLive = (at) => live.entries[at]?.type === "directory";
    if (!saved.entries[path] && !live.entries[path]) return live;
    return this.of(live.path, (root) => {
      for (const at of above.filter((each) => !isLive(each))) {
        rmSync(join(root, at), { force: true });
        mkdirSync(join(root, at));
        execFileSync("chmod", [`0${saved.entries[at].mode.toString(8).padStart(4, "0")}`, join(root, at)]);
      }
      rmSync(join(root, path), { recursive: true, force: true });
      if (saved.entries[path]) execFileSync("cp", ["-a", join(saved.path, path), join(root, path)]);
      for (const at of above)
        execFileSync("touch", ["-r", join((isLive(at) ? live : saved).path, at), join(root, at)]);
    });
  }
}

/** The entries that a look at one path gives: that path, the directories above it and its hard links, and else `base`. */
export function seenAt(base, live, saved, path) {
  const isBelow = (name, top) => `${name}/`.startsWith(`${top}/`);
  const linked = [base, saved].flatMap(({ entries }) =>
    Object.entries(entries).filter(([, { hardLink }]) => hardLink),
  );
  const groups = linked.filter(([name]) => isBelow(name, path)).map(([, { hardLink }]) => hardLink);
  const paths = [path, ...linked.filter(([, { hardLink }]) => groups.includes(hardLink)).map(([name]) => name)];
  const isOnTheWay = (name) => paths.some((each) => isBelow(each, name));
  const isCut = (name) =>
    name !== "." && ((isOnTheWay(name) && live.entries[name]?.type !== "directory") || isCut(dirname(name)));
  const isSeen = ([name]) => isOnTheWay(name) || isCut(name) || paths.some((each) => isBelow(name, each));
  const [unseen, seen] = [
    Object.entries(base.entries).filter((each) => !isSeen(each)),
    Object.entries(live.entries).filter(isSeen),
  ];
  return { entries: Object.fromEntries([...unseen, ...seen]) };
}

/** Whether a hard-link group has names both inside and outside `path`, which `cp` cannot restore in part. */
export function splitsLinks({ entries }, path) {
  const isInside = (other) => `${other}/`.startsWith(`${path}/`);
  return Object.entries(entries).some(([name, { hardLink = name }]) => isInside(name) !== isInside(hardLink));
}
