import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import Database from "better-sqlite3";
import { exportImage, importImage } from "varve";
import { describe, expect, test } from "vitest";
import { readDisk, readSnapshot } from "../support/disk.js";
import { needs, needsPrograms, needsRoot } from "../support/needs.js";
import { directoryOnly, open, sandbox, scratch, summary, write } from "../support/sandbox.js";
import { asUser, userSandbox } from "../support/user.js";

const WHEELS = "/usr/share/python-wheels";
const PNPM = fileURLToPath(new URL("../../node_modules/pnpm/bin/pnpm.cjs", import.meta.url));
/** As long as "main", so that a script keeps its size; and one that needs quoting everywhere. */
const [SAME_LENGTH, AWKWARD] = ["fork", `it's "a" f$rk é`];

function sh({ path }, script, ...args) {
  const env = {
    PATH: process.env.PATH,
    HOME: join(path, "../home"),
    PIP_NO_INDEX: "1",
    PIP_FIND_LINKS: WHEELS,
    PIP_DISABLE_PIP_VERSION_CHECK: "1",
    UV_OFFLINE: "1",
    UV_LINK_MODE: "copy",
    npm_config_update_notifier: "false",
  };
  return execFileSync("bash", ["-ec", script, "bash", ...args], {
    cwd: path,
    env,
    encoding: "utf8",
    stdio: "pipe",
  }).trim();
}

const mentions = (files, path) => Object.keys(files).filter((name) => JSON.stringify(files[name]).includes(path));

describe("an absolute symlink", () => {
  async function linked(settings) {
    const box = await sandbox({ "real/f": "saved" }, settings);
    const { path } = box.ws;
    write(path, { notes: `see ${path}/real` });
    const targets = { current: `${path}/real`, top: path, beside: `${path}-2/real`, system: "/workspace/real" };
    for (const [name, target] of Object.entries(targets)) fs.symlinkSync(target, join(path, name));
    const fork = (from, name, more) => box.store.workspaces.create({ from, path: join(box.root, name), ...more });
    return { ...box, targets, fork, saved: await box.ws.snapshot() };
  }
  const target = ({ path }, name = "current") => fs.readlinkSync(join(path, name));

  test("leads into each fork, and nothing else is rewritten", async () => {
    const { root, ws, saved, fork, targets } = await linked();
    const first = await fork(saved.id, "first");
    const forks = [
      first,
      await ws.fork(),
      await first.fork({ path: join(root, "second") }),
      await fork((await first.snapshot()).id, "third"),
    ];
    for (const each of forks) {
      expect(Object.keys(targets).map((name) => target(each, name))).toEqual([
        `${each.path}/real`,
        each.path,
        targets.beside,
        targets.system,
      ]);
      expect(fs.readFileSync(join(each.path, "notes"), "utf8")).toBe(`see ${ws.path}/real`);
      expect([
        await summary(each.changes()),
        await summary(each.changes({ rescan: true })),
        await each.unapplied(),
      ]).toEqual([[], [], []]);
      expect((await each.snapshot()).digest).toBe(saved.digest);
    }
  });

  test("that a fork makes is saved with the first directory's path, and follows a revert, an undo and a pause", async () => {
    const { store, ws, saved, fork } = await linked();
    const other = await fork(saved.id, "other");
    fs.symlinkSync(`${other.path}/real/f`, join(other.path, "new"));
    const { id } = await other.snapshot();
    expect(mentions(await readSnapshot(store, id), other.path)).toEqual([]);
    const stranger = await store.workspaces.create();
    for (const each of [ws, stranger]) {
      await each.revert(id);
      expect([target(each, "new"), await summary(each.changes())]).toEqual([`${each.path}/real/f`, []]);
    }
    fs.symlinkSync(other.path, join(other.path, "unsaved"));
    await other.revert(null);
    await other.undo();
    await other.revert(saved.id, { paths: ["new"] });
    await other.revert(id, { paths: ["new"] });
    await other.pause();
    const copy = await fork((await other.snapshot({ fromPause: true })).id, "copy");
    for (const each of [other, copy])
      expect(["current", "new", "unsaved"].map((name) => target(each, name))).toEqual([
        `${each.path}/real`,
        `${each.path}/real/f`,
        each.path,
      ]);
  });

  test("that a fork aims at its source on purpose stays so", async () => {
    const { ws, saved, fork } = await linked();
    const other = await fork(saved.id, "other");
    fs.symlinkSync(`${ws.path}/real`, join(other.path, "upstream"));
    const third = await fork((await other.snapshot()).id, "third");
    expect([target(third, "upstream"), target(third)]).toEqual([`${ws.path}/real`, `${third.path}/real`]);
  });

  test("is found by the path of a symlinked directory too", async () => {
    const { root, ws, fork } = await linked();
    fs.symlinkSync(root, join(root, "alias"));
    fs.symlinkSync(join(root, "alias/main/real"), join(ws.path, "aliased"));
    for (const each of [await ws.fork(), await fork((await ws.snapshot()).id, "other")])
      expect(target(each, "aliased")).toBe(`${each.path}/real`);
  });

  test("has a relative kin that climbs out and in again", async () => {
    const { ws, fork } = await linked();
    for (const [name, to] of [
      ["real/around", "../../main/real/f"],
      ["out", "../other/f"],
    ])
      fs.symlinkSync(to, join(ws.path, name));
    for (const each of [await ws.fork(), await fork((await ws.snapshot()).id, "deep/fork")])
      expect([fs.realpathSync(join(each.path, "real/around")), target(each, "out")]).toEqual([
        `${each.path}/real/f`,
        "../other/f",
      ]);
  });

  test("is found where an archive of the workspace has brought it back", async () => {
    const { root, store, ws, saved, fork } = await linked();
    await exportImage(store, saved.id, join(root, "image.tar"), { format: "tar" });
    const imported = await importImage(store, join(root, "image.tar"));
    await ws.revert(imported.snapshots.at(-1).id);
    const other = await fork((await ws.snapshot()).id, "other");
    expect(target(other)).toBe(`${other.path}/real`);
  });

  test("is relocated in a live fork although it is excluded", async () => {
    const copy = await (await linked({ exclude: ["current"] })).ws.fork();
    expect(target(copy)).toBe(`${copy.path}/real`);
  });

  test("is relocated on another host, and kept in views and with relocate: false", async () => {
    const { root, store, ws, saved, fork } = await linked();
    await exportImage(store, saved.id, join(root, "image"));
    const far = await open(join(scratch(), "store"));
    await importImage(far, join(root, "image"));
    const arrived = await far.workspaces.create({ from: saved.id });
    expect([target(arrived), await readSnapshot(far, saved.id)]).toEqual([
      `${arrived.path}/real`,
      readDisk(ws.path),
    ]);

    const exact = await fork(saved.id, "exact", { relocate: false });
    await exact.revert(null);
    await exact.revert(saved.id);
    for (const each of [exact, await exact.fork(), await ws.fork({ relocate: false })])
      expect(readDisk(each.path)).toEqual(readDisk(ws.path));
    for (const each of [await exact.fork({ relocate: true }), await fork((await exact.snapshot()).id, "later")])
      expect(target(each)).toBe(`${each.path}/real`);
  });
});

describe("a Python environment", () => {
  const PROJECT = {
    "pyproject.toml": `[build-system]\nrequires = ["setuptools", "wheel"]\nbuild-backend = "setuptools.build_meta"
[project]\nname = "app"\nversion = "1"\n[project.scripts]\napp = "app:main"\n[tool.setuptools]\npackages = ["app"]\n`,
    "app/__init__.py": "import sys\ndef main(): print(sys.prefix, __file__, sep='\\n')\n",
  };

  test.for([
    ["venv", "/usr/bin/python3 -m venv .venv; .venv/bin/pip install -q -e .", ".venv/bin/pip uninstall -qy app"],
    [
      "virtualenv",
      "virtualenv -q .venv; .venv/bin/pip install -q --no-build-isolation -e . --config-settings editable_mode=compat",
      ".venv/bin/pip uninstall -qy app",
    ],
    [
      "uv",
      `uv venv -q -p /usr/bin/python3; uv pip install -q --no-index -f ${WHEELS} -e .`,
      "uv pip uninstall -q app",
    ],
  ])(
    "of %s runs the fork's code, and uninstalls from the fork alone",
    async ([tool, install, uninstall], context) => {
      needsPrograms(context, tool === "venv" ? "/usr/bin/python3" : tool);
      needs(context, fs.existsSync(WHEELS), "Debian's wheels for pip and setuptools");
      const { root, store, ws } = await sandbox(PROJECT);
      sh(ws, `${install}; .venv/bin/app`);
      const [before, { id }] = [readDisk(ws.path), await ws.snapshot()];
      const first = await store.workspaces.create({ from: id, path: join(root, SAME_LENGTH) });
      for (const fork of [await first.fork({ path: join(root, AWKWARD) }), first]) {
        const own = `${fork.path}/.venv\n${fork.path}/app/__init__.py`;
        expect(await summary(fork.changes({ rescan: true }))).toEqual([]);
        expect([
          sh(fork, 'cd /; "$1/.venv/bin/app"', fork.path),
          sh(fork, ". .venv/bin/activate; cd /; app"),
        ]).toEqual([own, own]);
        sh(fork, "echo '# mine' | tee -a .venv/bin/activate >> .venv/bin/app");
        if (fork === first)
          expect((await text(fork.patch({ paths: [".venv/bin"] }))).match(/^[+-][^+-].*/gm)).toEqual([
            "+# mine",
            "+# mine",
          ]);
        if (fork === first)
          expect(mentions(await readSnapshot(store, (await fork.snapshot()).id), fork.path)).toEqual([]);
        sh(fork, uninstall);
        expect(fs.existsSync(join(fork.path, ".venv/bin/app"))).toBe(false);
      }
      expect(readDisk(ws.path)).toEqual(before);
    },
  );
});

test.for([
  ["npm", "npm install --offline --no-audit --no-fund --install-links"],
  ["pnpm", `node ${PNPM} install --offline --package-import-method copy`],
])("the shims of %s run the fork's packages", async ([, install]) => {
  const { root, store, ws } = await sandbox({
    "package.json": JSON.stringify({ dependencies: { tool: "file:./tool" } }),
    "tool/package.json": JSON.stringify({ name: "tool", version: "1.0.0", bin: "main.js" }),
    "tool/main.js":
      "#!/usr/bin/env node\nconsole.log([__filename, ...process.env.NODE_PATH?.split(':') ?? []].join('\\n'))",
  });
  sh(ws, install);
  const fork = await store.workspaces.create({ from: (await ws.snapshot()).id, path: join(root, AWKWARD) });
  expect(
    sh(fork, "node_modules/.bin/tool")
      .split("\n")
      .filter((path) => !path.startsWith(`${fork.path}/`)),
  ).toEqual([]);
  expect([
    await summary(fork.changes({ rescan: true })),
    spawnSync("grep", ["-rlF", ws.path, fork.path], { encoding: "utf8" }).stdout,
  ]).toEqual([[], ""]);
});

test("git's pointers within the workspace lead into the fork", async (context) => {
  needsPrograms(context, "git");
  const { root, store, ws } = await sandbox();
  const git = "git -c user.name=n -c user.email=n@example.com";
  sh(
    ws,
    `git init -q app; ${git} -C app commit -q --allow-empty -m first; git -C app worktree add -q ../linked; git clone -q --shared "$PWD/app" clone`,
  );
  const [before, { id }] = [readDisk(ws.path), await ws.snapshot()];
  for (const fork of [await store.workspaces.create({ from: id, path: join(root, "a #fork") }), await ws.fork()]) {
    expect(await summary(fork.changes({ rescan: true }))).toEqual([]);
    sh(fork, `${git} -C linked commit -q --allow-empty -m second; git -C clone push -q origin HEAD:pushed`);
    expect(
      sh(
        fork,
        "git -C app log -1 --format=%s linked; git -C app branch --list pushed; cat clone/.git/objects/info/alternates",
      ),
    ).toBe(`second\n  pushed\n${fork.path}/app/.git/objects`);
  }
  expect(readDisk(ws.path)).toEqual(before);
});

test("a read-only script is relocated without root, and keeps its mode and time", async (context) => {
  directoryOnly(context);
  const { store, ws } = await userSandbox();
  await asUser(async () => {
    write(ws.path, { "env/bin/tool": `#!${ws.path}/env/bin/ruby\nputs "${ws.path}"` });
    for (const path of ["env/bin/tool", "env/bin"]) fs.chmodSync(join(ws.path, path), 0o555);
    const { content, size, ...metadata } = readDisk(ws.path)["env/bin/tool"];
    const fork = await store.workspaces.create({ from: (await ws.snapshot()).id });
    expect(readDisk(fork.path)["env/bin/tool"]).toMatchObject({
      ...metadata,
      content: `#!${fork.path}/env/bin/ruby\nputs "${ws.path}"`,
    });
  });
});

describe("the workspace's own directory", () => {
  const accessOf = ({ path }) => (({ mode, uid, gid }) => [mode & 0o7777, uid, gid])(fs.statSync(path));

  test("has its source's mode and owner in every fork, and after a revert and an undo", async (context) => {
    needsRoot(context);
    const { root, store, ws } = await sandbox({ f: "text" });
    const give = (mode, id) => [fs.chownSync(ws.path, id, id), fs.chmodSync(ws.path, mode)];
    give(0o2710, 1000);
    const from = (await ws.snapshot()).id;
    fs.mkdirSync(join(root, "exists"));
    for (const fork of [
      await ws.fork(),
      await store.workspaces.create({ from }),
      await store.workspaces.create({ from, path: join(root, "exists") }),
    ])
      expect(accessOf(fork)).toEqual([0o2710, 1000, 1000]);
    give(0o777, 0);
    await ws.revert(from);
    expect(accessOf(ws)).toEqual([0o2710, 1000, 1000]);
    await ws.undo();
    expect(accessOf(ws)).toEqual([0o777, 0, 0]);
  });

  test("stays as a host has prepared it for a tenant, in a fork and in a revert to a template", async (context) => {
    needsRoot(context);
    const { root, store, ws } = await sandbox({ f: "text" });
    const [from, path] = [(await ws.snapshot()).id, join(root, "tenant")];
    fs.mkdirSync(path, 0o700);
    fs.chownSync(path, 1001, 1001);
    const fork = await store.workspaces.create({ from, path });
    write(path, { f: "edited" });
    await fork.revert(from);
    expect(accessOf(fork)).toEqual([0o700, 1001, 1001]);
  });

  test("is not open to others for writing under a lax umask", async () => {
    const { root, store } = await sandbox();
    const old = process.umask(0);
    const ws = await store.workspaces.create({ path: join(root, "above/new") }).finally(() => process.umask(old));
    expect([ws, { path: join(root, "above") }].map((each) => accessOf(each)[0])).toEqual([0o755, 0o755]);
  });

  test("may be read-only for its owner, who can still revert", async (context) => {
    directoryOnly(context);
    const { store, ws } = await userSandbox({ f: "saved" });
    await asUser(async () => {
      fs.chmodSync(ws.path, 0o555);
      const { id } = await ws.snapshot();
      const fork = await store.workspaces.create({ from: id });
      write(fork.path, { f: "edited" });
      await fork.revert(id);
      expect([accessOf(fork)[0], readDisk(fork.path)]).toEqual([0o555, readDisk(ws.path)]);
    });
  });
});

test("a snapshot of format 1, which lists no references, is searched for them", async () => {
  const { store, ws } = await sandbox({ "real/f": "saved" });
  fs.symlinkSync(join(ws.path, "real"), join(ws.path, "current"));
  const old = await ws.snapshot();
  new Database(join(store.path, "catalog.db"))
    .exec("UPDATE snapshots SET body = json_remove(body, '$.references', '$.directory')")
    .close();
  for (const { id } of [old, await ws.snapshot()]) {
    const fork = await store.workspaces.create({ from: id });
    expect([fs.readlinkSync(join(fork.path, "current")), await summary(fork.changes({ rescan: true }))]).toEqual([
      `${fork.path}/real`,
      [],
    ]);
  }
});
