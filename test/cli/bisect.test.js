import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { needsPrograms } from "../support/needs.js";
import { write } from "../support/sandbox.js";
import { project } from "./run.js";

/** The snapshots base, s1 ... s8, whose file "n" has their number. */
async function numbered() {
  const made = await project({ n: "0", "sub/": "" }, { exclude: ["*.cache"] });
  const { store, ws, varve } = made;
  for (let n = 1; n <= 8; n++) {
    write(ws.path, { n: `${n}` });
    await ws.snapshot({ name: `s${n}` });
  }
  const all = async () => [
    await store.workspaces.list(),
    await store.snapshots.tree(),
    readdirSync(join(store.path, "workspaces")),
  ];
  const before = await all();
  const args = (script) => ["bisect", "--json", "base", "@", "--", "sh", "-c", script];
  const bisect = (script, cli = varve) => {
    const { status, stdout } = cli.run(...args(script));
    return { status, ...JSON.parse(stdout) };
  };
  return { ...made, args, bisect, expectNothingLeft: async () => expect(await all()).toEqual(before) };
}

function isRunning(pid) {
  const { stdout } = spawnSync("cat", [`/proc/${pid}/stat`], { encoding: "utf8" });
  return /\) [^Z]/.test(stdout);
}

test("finds the first bad snapshot, each time in a clean fork, and leaves nothing", async () => {
  const { root, ws, varve, bisect, expectNothingLeft } = await numbered();
  const litter = 'touch a.cache litter "$VARVE_STATE/litter"; sleep 600 > /dev/null 2>&1 & echo $! >> ~/pids';
  const clean = 'test ! -e a.cache -a ! -e litter -a ! -e "$VARVE_STATE/litter" || exit 200';
  const found = bisect(`${clean}; ${litter}; echo noise; test $(cat ../n) -lt 3`, varve.in(join(ws.path, "sub")));
  expect(found).toMatchObject({ status: 0, name: "s3" });
  expect(found.steps.map(({ verdict }) => verdict)).toEqual(["bad", "good", "bad"]);
  expect(readFileSync(join(root, "pids"), "utf8").trim().split("\n").filter(isRunning)).toEqual([]);
  expect(bisect("test $(cat n) -lt 1").name).toBe("s1");
  expect(bisect("test $(cat n) -lt 8 || exit 127").name).toBe("s8");
  await expectNothingLeft();
});

test("125 skips, 128 and a signal stop, and a command that contradicts an end blames nobody", async () => {
  const { varve, bisect, expectNothingLeft } = await numbered();
  expect(bisect("n=$(cat n); test $n = 4 && exit 125; test $n -lt 6").name).toBe("s6");
  const { error } = bisect("n=$(cat n); test $n = 4 && exit 125; test $n -lt 5");
  expect(error.details.matches.map(({ name }) => name)).toEqual(["s4", "s5"]);
  expect(bisect("exit 128")).toMatchObject({ status: 1, error: { code: "ABORTED", details: { exitCode: 128 } } });
  expect(bisect("kill -9 $$")).toMatchObject({ status: 1, error: { details: { signal: "SIGKILL" } } });
  expect(bisect("false").error.message).toContain("given as GOOD");
  expect(bisect("true").error.message).toContain("given as BAD");
  expect(varve.fails(127, "bisect", "base", "@", "--", "no-such-program")).toContain("no such command");
  expect(varve.fails(1, "bisect", "@", "base", "--", "true")).toContain("not an ancestor");
  expect(varve.fails(2, "bisect", "base", "@", "true")).toContain('"--"');
  await expectNothingLeft();
});

test("Ctrl-C leaves nothing, and what a kill leaves goes with the next bisect", async () => {
  const { root, store, varve, args, bisect, expectNothingLeft } = await numbered();
  async function interrupt(signal) {
    const file = join(root, signal);
    const { child, ended } = varve.start(
      ...args(`echo $$ > ~/pid; mv ~/pid ${file}; exec sleep 600 > /dev/null 2>&1`),
    );
    await expect.poll(() => existsSync(file), { timeout: 120_000 }).toBe(true);
    child.kill(signal);
    return { ...(await ended), pid: Number(readFileSync(file, "utf8")) };
  }
  const cancelled = await interrupt("SIGINT");
  expect([cancelled.status, isRunning(cancelled.pid)]).toEqual([130, false]);
  await expectNothingLeft();

  process.kill((await interrupt("SIGKILL")).pid);
  expect(await store.workspaces.list()).toHaveLength(2);
  bisect("exit 128");
  await expectNothingLeft();
});

test("the fork has a repository of its own, at the snapshot's commit", async (context) => {
  needsPrograms(context, "git");
  const { ws, varve } = await project({ n: "0" }, { exclude: [".git"] });
  const git = (...args) =>
    String(execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@b", ...args], { cwd: ws.path }));
  git("init", "-q");
  for (const name of ["first", "second", "third"]) {
    git("commit", "-q", "--allow-empty", "-m", name);
    await ws.snapshot({ name });
  }
  const script = "git tag left || exit 200; test $(git rev-list --count HEAD) -lt 3";
  const hooked = varve.with({ GIT_DIR: join(ws.path, ".git") });
  expect(hooked.ok("bisect", "first", "third", "--", "sh", "-c", script)).toContain("first bad snapshot is third");
  expect(git("tag")).toBe("");
});

test("counts the candidates while it searches, and says so when it only checks an end", async () => {
  const { varve } = await numbered();
  const { stderr } = varve.run("bisect", "base", "s2", "--", "grep", "-q", "0", "n");
  expect(stderr.replace(/ \(\w+\)/g, "").match(/^(Trying|Checking).*/gm)).toEqual([
    "Trying s1, with 2 candidates left.",
    "Checking that base is good.",
  ]);
  expect(varve.run("bisect", "s1", "s2", "--", "grep", "-q", "1", "n").stderr).toMatch(
    /^Checking that s2 .* is bad/,
  );
});
