/** Setuid bits, capabilities and devices that came by an import without `trusted` reach no disk, by any route. */
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Random } from "../../stress/random.js";
import { nextTick } from "../capture/specimens.js";
import { imageOf, importBytes } from "../image/hosts.js";
import { readDisk, setXattr } from "../support/disk.js";
import { needsRoot } from "../support/needs.js";
import { sandbox, write } from "../support/sandbox.js";

const CAPABILITY = Buffer.from("0100000200200000000000000000000000000000", "hex");
const PRIVILEGES = {
  setuid: (path) => fs.chmodSync(join(path, "file"), 0o4755),
  setgid: (path) => fs.chmodSync(join(path, "file"), 0o2755),
  capability: (path) => setXattr(join(path, "file"), "security.capability", CAPABILITY),
  device: (path) => execFileSync("mknod", [join(path, "null"), "c", "1", "3"]),
  "directory xattr": (path) => setXattr(path, "trusted.note", "for the kernel"),
};

function isPrivileged({ type, mode, xattrs }) {
  const hasXattr = Object.keys(xattrs).some((name) => /^(security|trusted)\./.test(name));
  return hasXattr || type.endsWith("-device") || (type !== "directory" && (mode & 0o6000) !== 0);
}

function privilegesIn(ws) {
  return [ws.path, ws.statePath].flatMap((root) =>
    Object.entries(readDisk(root)).flatMap(([path, entry]) => (isPrivileged(entry) ? [path] : [])),
  );
}

/** A store with a harmless snapshot of its own, and an imported one that has a privilege in `d` of both areas. */
async function imported(context, privilege, { format = "varve", trusted = false, areas = ["path"] } = {}) {
  needsRoot(context);
  const sender = await sandbox();
  for (const area of areas) {
    write(sender.ws[area], { "d/file": "program", "d/plain": "theirs", "e/plain": "theirs" });
    PRIVILEGES[privilege](join(sender.ws[area], "d"));
  }
  const image = await imageOf(sender.store, (await sender.ws.snapshot()).id, { format });
  const { root, store, ws } = await sandbox({ "d/plain": "ours", "e/plain": "ours" });
  const own = (await ws.snapshot()).id;
  const theirs = (await importBytes(store, image, { trusted })).snapshots.at(-1).id;
  return { root, store, ws, own, theirs };
}

const ROUTES = Number(process.env.TRUST_ROUTES ?? 4);
const PATHS = ["d", "d/file", "d/plain", "d/null", "e", "e/file"];

/** An edit by the sandbox. Many are refused, as their paths are missing or taken. */
function edit(change) {
  return ({ ws, area, random }) => {
    const at = (...paths) => join(ws[area], random.pick(paths));
    try {
      change(at);
    } catch {}
  };
}

async function snapshot({ ws, snapshots }, options) {
  snapshots.push((await ws.snapshot({ allowEmpty: true, ...options })).id);
}

const STEPS = {
  link: edit((at) => fs.linkSync(at("d/file"), at("e/file", "d/other"))),
  rename: edit((at) => fs.renameSync(at("d", ...PATHS), at("f", "e/file"))),
  delete: edit((at) => fs.rmSync(at(...PATHS), { recursive: true })),
  exclude: ({ ws, random }) => ws.update({ exclude: random.pick([[], ["d"], ["d/file"]]) }),
  snapshot,
  revert: ({ ws, random, snapshots }) =>
    ws.revert(random.pick(snapshots), { state: random.chance(0.5), touch: random.chance(0.2) }),
  partial: ({ ws, random, snapshots }) => ws.revert(random.pick(snapshots), { paths: [random.pick(PATHS)] }),
  undo: ({ ws }) => ws.undo(),
  copy: async (walk) => Object.assign(walk, { ws: await walk.ws.fork() }),
  fork: async (walk) =>
    Object.assign(walk, { ws: await walk.store.workspaces.create({ from: walk.snapshots.at(-1) }) }),
  async pause(walk) {
    await walk.ws.pause();
    await snapshot(walk, { fromPause: true });
    for (const name of fs.readdirSync(walk.ws.path)) fs.rmSync(join(walk.ws.path, name), { recursive: true });
    await walk.ws.resume();
  },
};
const ANY_STEP = [...Object.keys(STEPS), "link", "link", "rename", "partial"];

describe.for(Object.keys(PRIVILEGES))("%s", (privilege) => {
  test.for(["varve", "tar", "oci"])("from %s is applied with trust, and only then", async (format, context) => {
    for (const trusted of [true, false]) {
      const { store, ws, theirs } = await imported(context, privilege, { format, trusted });
      await ws.revert(theirs);
      const forks = [await store.workspaces.create({ from: theirs }), await ws.fork()];
      expect([ws, ...forks].map((each) => privilegesIn(each).length)).toEqual(Array(3).fill(trusted ? 1 : 0));
    }
  });

  test("does not gain trust by a new name, once its first is gone", async (context) => {
    const { root, store, ws, theirs } = await imported(context, privilege);
    await ws.revert(theirs);
    fs.linkSync(join(ws.path, "d/file"), join(ws.path, "e/second"));
    await nextTick(root);
    await ws.snapshot();
    fs.renameSync(join(ws.path, "d"), join(ws.path, "moved"));
    await ws.snapshot();
    expect(privilegesIn(await store.workspaces.create({ from: (await ws.snapshot()).id }))).toEqual([]);
  });

  test("does not gain trust by a partial revert to a trusted snapshot", async (context) => {
    const { ws, own, theirs } = await imported(context, privilege);
    await ws.revert(theirs);
    await ws.revert(own, { paths: ["d/plain"] });
    expect(privilegesIn(ws)).toEqual([]);
  });

  test("does not gain trust when a partial revert takes it away", async (context) => {
    const { root, store, ws, own, theirs } = await imported(context, privilege);
    await ws.revert(theirs);
    await nextTick(root);
    await ws.snapshot();
    await ws.revert(own, { paths: [privilege === "device" ? "d/null" : "d/file"] });
    expect(privilegesIn(await store.workspaces.create({ from: (await ws.snapshot()).id }))).toEqual([]);
  });

  test("stays off the disk along random routes", async (context) => {
    const { root, store, own, theirs } = await imported(context, privilege, { areas: ["path", "statePath"] });
    for (let route = 0; route < ROUTES; route++) {
      const random = new Random(privilege, route);
      const walk = { store, random, snapshots: [own, theirs], area: random.pick(["path", "path", "statePath"]) };
      // With both areas in play, what one withholds would keep the other's snapshots untrusted.
      walk.ws = await store.workspaces.create({ from: theirs, state: walk.area === "statePath" });
      if (walk.area === "statePath") fs.rmSync(join(walk.ws.path, "d"), { recursive: true });
      const taken = [];
      for (const step of [...Array.from({ length: 5 }, () => random.pick(ANY_STEP)), "snapshot", "fork"]) {
        taken.push(step);
        await STEPS[step](walk)?.catch((error) => {
          if (!["NOTHING_TO_UNDO", "PATH_NOT_FOUND"].includes(error.code)) throw error;
        });
        await nextTick(root);
        if (random.chance(0.6)) await STEPS.snapshot(walk);
        expect(privilegesIn(walk.ws), `route ${route}: ${taken.join(", ")}`).toEqual([]);
      }
    }
  });
});
