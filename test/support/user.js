import { isRoot } from "./needs.js";
import { sandbox } from "./sandbox.js";

const NOBODY = 65534;

/** Who `asUser` runs as. */
export const USER = isRoot ? { uid: NOBODY, gid: NOBODY } : { uid: process.getuid(), gid: process.getgid() };

let loaded;

/** The library loads some modules at their first use, and the user may not be allowed to read the checkout. */
async function loadLibrary() {
  const { ws } = await sandbox({ file: "text" }, { exclude: ["other"] });
  await ws.snapshot();
}

/**
 * Runs `scenario` without root's powers: under root, the whole process takes another effective user meanwhile.
 * Open its stores with `threads: 0`, as a worker would have to read the checkout. Start no shell: it would be root.
 */
export async function asUser(scenario) {
  if (!isRoot) return scenario();
  loaded ??= loadLibrary();
  await loaded;
  const [gid, groups] = [process.getegid(), process.getgroups()];
  process.setgroups([]);
  process.setegid(USER.gid);
  process.seteuid(USER.uid);
  try {
    return await scenario();
  } finally {
    process.seteuid(0);
    process.setegid(gid);
    process.setgroups(groups);
  }
}

/** Like `sandbox`, but all of it is the user's. Call into it within `asUser`. */
export function userSandbox(files, settings = {}) {
  return asUser(() => sandbox(files, { ...settings, store: { ...settings.store, threads: 0 } }));
}
