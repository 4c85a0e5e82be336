import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { exportImage, importImage, openImage } from "varve";
import { expect, test } from "vitest";
import { Forge } from "../format/second-implementation.js";
import { open, refusal, sandbox, write } from "../support/sandbox.js";

const [ONE, TWO] = ["1", "2"].map((digit) => digit.repeat(40));

const repository = (at, commit = ONE) => ({
  [join(at, ".git/HEAD")]: "ref: refs/heads/main\n",
  [join(at, ".git/config")]: "[core]\n\tbare = false\n",
  [join(at, ".git/refs/heads/main")]: `${commit}\n`,
});
const on = (path, commit = ONE) => ({ path, commit, branch: "main" });

test.for([[[]], [[".git"]]])(
  "snapshots follow repositories as they come, move on and go, excluding %j",
  async ([exclude]) => {
    const { ws } = await sandbox({ file: "", ...repository(""), ...repository("a/b") }, { exclude });
    const recorded = async () => (await ws.snapshot()).repositories;
    expect(await recorded()).toEqual([on(""), on("a/b")]);
    expect(await recorded()).toEqual([on(""), on("a/b")]);
    write(ws.path, { ...repository("a/b", TWO), ...repository("c") });
    rmSync(join(ws.path, ".git"), { recursive: true });
    expect(await recorded()).toEqual([on("a/b", TWO), on("c")]);
    await ws.update({ exclude: [...exclude, "/a"] });
    expect(await recorded()).toEqual([on("c")]);
    expect((await ws.repositories()).map(({ path }) => path)).toEqual(["a/b", "c"]);
  },
);

test("a pause and an undo point record them too", async () => {
  const { ws } = await sandbox({ file: "", ...repository("") }, { exclude: [".git"] });
  await ws.pause();
  write(ws.path, repository("", TWO));
  expect((await ws.snapshot({ fromPause: true })).repositories).toEqual([on("")]);
  await ws.resume();
  await ws.revert(null);
  expect((await ws.undoPoints())[0].repositories).toEqual([on("", TWO)]);
});

test("a branch is found anywhere in a long packed-refs", async () => {
  const others = Array.from({ length: 20_000 }, (_, index) => `${TWO} refs/heads/a${index}/main\n`).join("");
  const files = { ...repository(""), ".git/packed-refs": `# pack-refs\n${others}${ONE} refs/heads/main\n` };
  const { ws } = await sandbox(files);
  rmSync(join(ws.path, ".git/refs/heads/main"));
  expect((await ws.snapshot()).repositories).toEqual([on("")]);
});

const replace = (path, make) => (git, other) => {
  rmSync(join(git, path), { recursive: true });
  make(join(git, path), join(other, path));
};
const link = (path, other) => symlinkSync(other, path);
const holding = (path, text) => replace(path, (file, other) => write("/", { [file]: text(other) }));
const UNREADABLE = {
  "a FIFO as HEAD": replace("HEAD", (path) => execFileSync("mkfifo", [path])),
  "a directory as HEAD": replace("HEAD", (path) => mkdirSync(path)),
  "a huge HEAD": (git) => truncateSync(join(git, "HEAD"), 2 ** 36),
  "a huge packed-refs": (git) => {
    rmSync(join(git, "refs/heads/main"));
    write(git, { "packed-refs": "" });
    truncateSync(join(git, "packed-refs"), 2 ** 36);
  },
  "a symlink as HEAD": replace("HEAD", link),
  "a symlink as refs": replace("refs", link),
  "a symlink as the branch": replace("refs/heads/main", link),
  "a symlink to another repository": replace("", (path, other) => link(path.replace(/\/$/, ""), other)),
  "a pointer to another repository": holding("", (other) => `gitdir: ${other}\n`),
  "a commondir that names another repository": (git, other) => write(git, { commondir: other }),
  "a branch that climbs out": holding("HEAD", () => "ref: refs/heads/../../../../other/.git/refs/heads/main\n"),
  "a branch like an option": holding("HEAD", () => "ref: refs/heads/--force\n"),
  "a branch that names itself": holding("refs/heads/main", () => "ref: refs/heads/main\n"),
  "text for a hash": holding("refs/heads/main", () => "some text\n"),
};

test.for(Object.keys(UNREADABLE))("%s is not recorded, and fails no snapshot", async (kind) => {
  const { root, ws } = await sandbox({ file: "", ...repository("") }, { exclude: [".git"] });
  write(root, repository("other", TWO));
  UNREADABLE[kind](join(ws.path, ".git"), join(root, "other/.git"));
  expect((await ws.snapshot()).repositories).toEqual([]);
});

test("they travel in an image, and the store verifies", async () => {
  const { root, store, ws } = await sandbox({ ...repository("a"), "unreadable/.git": "" });
  const { id } = await ws.snapshot();
  await exportImage(store, id, join(root, "image"));
  const other = await open(join(root, "store-2"));
  expect((await importImage(other, join(root, "image"))).snapshots[0].repositories).toEqual([on("a")]);
  const image = await openImage(join(root, "image"));
  expect((await image.snapshots.get(id)).repositories).toEqual([on("a")]);
  await image.close();
  for (const each of [store, other]) expect((await each.verify()).problems).toEqual([]);
});

test.for([
  { path: "../up" },
  { path: "/top" },
  { path: "a/.git" },
  { commit: "HEAD" },
  { branch: "-f" },
  { more: 1 },
])("an image whose repository has %j is refused", async (flaw) => {
  const { store } = await sandbox();
  const imported = (repositories) => {
    const forge = new Forge();
    const snapshot = { ...forge.snapshot({ entries: 0 }), repositories };
    return importImage(store, ReadableStream.from([forge.image([snapshot])]));
  };
  await refusal(imported([{ ...on(""), ...flaw }]), "INVALID_IMAGE");
  await imported([on("")]);
});
