import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { needsPrograms } from "../support/needs.js";
import { open, write } from "../support/sandbox.js";
import { hookedProject, SILENT } from "./support.js";

test("each prompt, each change and each end of a turn gets one snapshot, also if hooks fire twice at once", async () => {
  const { path, fire, steps, varve } = hookedProject();
  const twice = async (...args) =>
    expect(await Promise.all([fire(...args), fire(...args)])).toEqual([SILENT, SILENT]);
  await twice("UserPromptSubmit", { prompt: "  Tidy\nup " });
  await fire("PostToolUse", { tool_name: "Read" });
  rmSync(join(path, "notes.txt"));
  await twice("PostToolUseFailure", { tool_name: "Bash", cwd: "/" });
  await twice("Stop");
  await fire("UserPromptSubmit", { prompt: "Again", cursor_version: "3", conversation_id: "two" });
  await fire("beforeSubmitPrompt", { prompt: "Again", conversation_id: "two" });
  expect(await fire("Notification")).toEqual(SILENT);
  expect(steps()).toEqual([
    "claude prompt: Tidy up",
    "claude Bash: Tidy up",
    "claude end: Tidy up",
    "cursor prompt: Again",
  ]);
  expect(varve.ok("log")).toMatch(
    /^cursor: "Again" +\[rewind 1\]\n.*\n\nclaude: "Tidy up" +\[rewind 2\]\n.*before the prompt\n.*Bash +-1 +D notes.txt\n/,
  );
});

test("rewind goes to before a prompt, further each time, keeps the hooks, and can be undone", async () => {
  const { path, read, turn, varve } = hookedProject({ file: "0" });
  await turn("first", { file: "1" });
  varve.ok("hooks", "install", "codex");
  await turn("second", { file: "2" });
  write(path, { file: "unsaved" });

  expect(varve.ok("rewind")).toContain('Rewound to before "second"');
  expect(read("file")).toBe("1");
  varve.ok("undo");
  expect(read("file")).toBe("unsaved");
  varve.ok("rewind");
  await turn("third", { file: "3" });
  expect(varve.fails(1, "rewind", "3")).toContain("only 2 prompts");
  varve.ok("rewind");
  expect(read("file")).toBe("1");
  varve.ok("rewind");
  expect(read("file")).toBe("0");
  expect(varve.json("hooks").agents).toEqual(["claude", "codex"]);
  expect(varve.fails(1, "rewind")).toContain("no prompt");
});

test("a hook that fails is silent for the agent, and reported to the user", async () => {
  const { root, run, fire, turn, varve, read } = hookedProject({ file: "0" });
  await turn("first", { file: "1" });
  expect(await run("not json")).toEqual(SILENT);
  expect((await run("{}", "--no-such-flag")).status).toBe(1);
  renameSync(join(root, "store"), join(root, "away"));
  expect(await fire("UserPromptSubmit", { prompt: "second" })).toEqual(SILENT);
  renameSync(join(root, "away"), join(root, "store"));

  for (const command of ["status", "log"])
    expect(varve.run(command).stderr).toMatch(/2 checkpoints failed.*not JSON.*"second": There is no store/s);
  expect(varve.fails(1, "rewind")).toContain("further than you may expect");
  expect(read("file")).toBe("1");
  varve.ok("hooks", "clear");
  expect(varve.run("status").stderr).toBe("");
});

test("a hook gives up at its deadline, and the snapshot is made up for", async () => {
  const { root, path, fire, varve } = hookedProject();
  const store = await open(join(root, "store"), { autoPrune: false });
  const ws = await store.workspaces.find(path);
  const thaw = async () => {
    write(path, { late: "x" });
    expect(await fire("PostToolUse", { tool_name: "Bash" }, "--timeout 1s")).toEqual(SILENT);
  };
  await ws.snapshot({ thaw });
  expect(varve.run("status").stderr).toContain("took too long");
  await expect.poll(() => store.snapshots.resolve("app@", "late"), { timeout: 60_000 }).toBeDefined();
});

test("`varve watch` takes the checkpoints while it answers, and the hook does otherwise", async () => {
  const { path, fire, turn, steps, varve } = hookedProject();
  const { child, printed } = varve.start("watch");
  await printed("Watching");
  const written = () => Number(/^wchar: (\d+)/m.exec(readFileSync(`/proc/${child.pid}/io`, "utf8"))[1]);
  const before = written();
  await turn("first", { file: "1" });
  expect(written() - before).toBeGreaterThan(10_000);
  child.kill("SIGSTOP");
  expect(await fire("UserPromptSubmit", { prompt: "second" })).toEqual(SILENT);
  child.kill("SIGKILL");
  await once(child, "exit");
  write(path, { file: "2" });
  await fire("PostToolUse", { tool_name: "Edit" });
  expect(steps().slice(1)).toEqual([
    "claude Bash: first",
    "claude end: first",
    "claude prompt: second",
    "claude Edit: second",
  ]);
  expect(varve.run("status").stderr).toBe("");
});

test("Claude's worktree is a fork with dependencies and a repository, and its commits outlive a removal", async (context) => {
  needsPrograms(context, "git");
  const { path, fire, varve } = hookedProject({
    ".varveignore": "node_modules\n",
    "node_modules/dep/index.js": "x",
  });
  const git = (cwd, ...args) =>
    execFileSync("git", ["-c", "user.name=A", "-c", "user.email=a@example.com", ...args], { cwd });
  git(path, "init", "-q");
  git(path, "commit", "-q", "--allow-empty", "-m", "first");
  const create = async (name) => (await fire("WorktreeCreate", { name })).stdout.trim();
  const [plain, committed] = [await create("plain"), await create("fix/it")];
  expect([plain, await create("fix/it")]).toEqual([`${path}-worktrees/plain`, `${path}-worktrees/fix-it`]);
  expect(existsSync(join(plain, "node_modules/dep/index.js"))).toBe(true);
  expect(await fire("WorktreeCreate", { name: ".." })).toMatchObject({ status: 1, stdout: "" });

  write(plain, { work: "x" });
  git(committed, "commit", "-q", "--allow-empty", "-m", "second");
  for (const worktree_path of [plain, committed, path])
    expect(await fire("WorktreeRemove", { worktree_path })).toEqual(SILENT);
  expect([plain, committed, path].map((each) => existsSync(each))).toEqual([false, true, true]);
  expect(varve.ok("cat", varve.json("tree", "--destroyed")[0].id, "work")).toBe("x");
  expect(varve.run("status").stderr).toContain("commits");
});

test("a rewind keeps the hooks as they are, and other commands say if they take them away or bring them back", async () => {
  const { path, read, fire, varve } = hookedProject();
  const file = ".claude/settings.json";
  await fire("UserPromptSubmit", { prompt: "first" });
  await fire("UserPromptSubmit", { prompt: "second" });
  const moved = JSON.parse(read(file).replaceAll(/"[^"]* hook claude/g, '"/new/place/varve hook claude'));
  write(path, { [file]: JSON.stringify({ ...moved, model: "set by the agent" }) });
  varve.ok("rewind");
  expect(JSON.parse(read(file))).toEqual(moved);

  varve.ok("hooks", "install", "codex");
  expect(varve.run("undo").stderr).toContain("removed the hooks for codex");
  varve.ok("hooks", "uninstall", "claude");
  expect(varve.run("rewind").stderr).toContain("brought back the hooks for claude");
});

test("a rewind does not pass over a prompt that has been pruned", async () => {
  const { path, read, fire, turn, varve } = hookedProject({ file: "0" });
  await fire("UserPromptSubmit", { prompt: "first" });
  await turn("second", { file: "2" });
  await fire("UserPromptSubmit", { prompt: "third" });
  varve.ok("snapshot", "by-hand");
  write(path, { file: "3" });
  await fire("PostToolUse", { tool_name: "Edit" });
  const isSecond = ({ labels, description }) => labels.step === "prompt" && description === "second";
  varve.ok("rm", varve.json("log").find(isSecond).id);

  expect(varve.ok("log").match(/^claude: .*/gm)).toEqual([
    'claude: "third"  [continued]',
    'claude: "third"  [rewind 1]',
    'claude: "second"  [partly pruned]',
    'claude: "first"',
  ]);
  expect(varve.fails(1, "rewind", "2")).toMatch(/before "second" has been pruned/);
  expect(read("file")).toBe("3");
});

test("the conversation can be read after a rewind, although the files cannot be scanned", async () => {
  const { path, fire, varve } = hookedProject();
  await fire("UserPromptSubmit", { prompt: "first" });
  varve.ok("rewind");
  write(path, { ".varveignore/": "" });
  expect(varve.ok("log")).toContain('"first"  [rewind 1]');
});
