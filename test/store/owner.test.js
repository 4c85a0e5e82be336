import { execFileSync } from "node:child_process";
import { chownSync, lstatSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { exportImage, openStore } from "varve";
import { describe, expect, test } from "vitest";
import { commandLine } from "../cli/run.js";
import { needsRoot } from "../support/needs.js";
import { open, refusal, sandbox, scratch, write } from "../support/sandbox.js";
import { asUser, USER, userSandbox } from "../support/user.js";

const listing = (path) => execFileSync("find", [path, "-printf", "%p %U %m %s %C@\\n"], { encoding: "utf8" });

async function usersStore(context) {
  needsRoot(context);
  const made = await userSandbox({ file: "text" });
  await asUser(async () => {
    await made.ws.snapshot({ name: "base" });
    await made.store.close();
  });
  return made;
}

describe("another user's store", () => {
  test("root can read it, cannot change it, and leaves no trace", async (context) => {
    const { root, store } = await usersStore(context);
    const before = listing(store.path);
    const { details } = await refusal(openStore(store.path, { quotaBytes: 1 }), "UNSUPPORTED");
    expect(details).toMatchObject({ reason: "other-owner", owner: USER.uid });
    const reader = await open(store.path, { readOnly: true });
    expect((await reader.verify({ full: true })).ok).toBe(true);
    await exportImage(reader, "base", join(root, "base.varve"));
    await reader.gc({ dryRun: true });
    for (const call of [reader.gc, reader.repair, async () => (await reader.workspaces.get("main")).snapshot()])
      expect((await refusal(call(), "UNSUPPORTED")).details.reason).toBe("other-owner");
    expect(listing(store.path)).toBe(before);
  });

  test("the command line reads it without a flag, and refuses every change", async (context) => {
    const { root, store, ws } = await usersStore(context);
    const [varve, before] = [commandLine(root, ws.path), listing(store.path)];
    expect(varve.ok("tree")).toContain("base");
    varve.ok("status");
    for (const args of [["snapshot"], ["gc"], ["repair"], ["revert", "base"], ["du", "--quota", "1MB"]])
      expect(varve.fails(1, ...args)).toContain(`belongs to the user ${USER.uid}`);
    expect(listing(store.path)).toBe(before);
  });

  test("a user who cannot enter it is told whose it is", async (context) => {
    needsRoot(context);
    const { root, store } = await sandbox();
    chownSync(root, USER.uid, USER.gid);
    for (const readOnly of [false, true]) {
      const error = await asUser(() => refusal(openStore(store.path, { readOnly }), "IO"));
      expect(error.details).toMatchObject({ reason: "other-owner", owner: 0 });
    }
  });

  test("a pack that root has left is named with the cure, and repair does not take it for damage", async (context) => {
    const { store } = await usersStore(context);
    const pack = join(store.path, "packs", readdirSync(join(store.path, "packs"))[0]);
    chownSync(pack, 0, 0);
    await asUser(async () => {
      const own = await open(store.path, { threads: 0 });
      expect((await own.verify()).problems).toMatchObject([{ message: expect.stringContaining("chown") }]);
      expect((await refusal(own.repair(), "UNSUPPORTED")).details.reason).toBe("other-owner");
    });
    expect(statSync(pack).uid).toBe(0);
  });
});

test.for(["000", "077", "277", "777"])(
  "under the umask %s, a store and its exports have the usual modes",
  (umask) => {
    const root = scratch();
    write(root, { "project/file": "text" });
    const { status, stderr } = commandLine(root, join(root, "project"), {
      VARVE_STORE: join(root, "a/store"),
    }).shell(
      `set -e; umask ${umask}; varve init --quota 1GB; varve snapshot s; varve workspace create own
     varve export s -o ../s.varve
     varve export s --directory -o ../oci; varve repair --rebuild`,
    );
    expect(status, stderr).toBe(0);
    const modeOf = (path) => lstatSync(join(root, path)).mode & 0o7777;
    const below = (top) => [
      top,
      ...readdirSync(join(root, top), { recursive: true }).map((each) => join(top, each)),
    ];
    const usual = (path) =>
      path.endsWith("/files") ? 0o755 : lstatSync(join(root, path)).isFile() ? 0o600 : 0o700;
    expect(
      ["s.varve", ...below("a/store"), ...below("oci")].filter((path) => modeOf(path) !== usual(path)),
    ).toEqual([]);
    expect(modeOf("a") & 0o722).toBe(0o700);
  },
);
