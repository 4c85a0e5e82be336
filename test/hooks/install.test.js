import { chmodSync, cpSync, existsSync, lstatSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandLine } from "../cli/run.js";
import { write } from "../support/sandbox.js";
import { bareProject, hookedProject } from "./support.js";

const FILES = {
  claude: ".claude/settings.json",
  codex: ".codex/hooks.json",
  gemini: ".gemini/settings.json",
  opencode: ".opencode/plugins/varve.js",
  cursor: ".cursor/hooks.json",
};

test("install sets a project up once, and uninstall leaves it as it was", () => {
  const { path, read, varve } = bareProject();
  for (const [agent, file] of Object.entries(FILES)) {
    expect(varve.json("hooks", "install", agent).changed).toBe(true);
    const text = read(file);
    expect(varve.json("hooks", "install", agent).changed).toBe(false);
    expect(read(file)).toBe(text);
  }
  expect(varve.json("hooks").agents).toEqual(Object.keys(FILES));
  expect(varve.json("workspace", "show")).toMatchObject({
    exclude: [".git"],
    retention: { labels: { automatic: "true" } },
  });
  expect(JSON.parse(read(FILES.gemini)).hooks.AfterTool[0].hooks[0].timeout).toBe(30_000);
  expect(JSON.parse(read(FILES.cursor))).toMatchObject({ version: 1, hooks: { stop: [{ timeout: 30 }] } });

  for (const agent of Object.keys(FILES)) varve.ok("hooks", "uninstall", agent);
  expect(readdirSync(path)).toEqual(["notes.txt"]);
  expect(varve.json("workspace", "show").retention).toBe(null);
});

test("the user's settings, hooks, comments, mode and symlink stay", () => {
  const own = { matcher: "Edit", hooks: [{ type: "command", command: "prettier" }] };
  const settings = { model: "x", hooks: { PostToolUse: [own], WorktreeCreate: [own] } };
  const commented = '{\r\n\t// mine\r\n\t"theme": "dark"\r\n}\r\n';
  const { root, path, read, varve } = bareProject({ [FILES.gemini]: `\ufeff${commented}`, ".claude/": "" });
  write(root, { "shared.json": JSON.stringify(settings, null, 4) });
  chmodSync(join(root, "shared.json"), 0o640);
  symlinkSync(join(root, "shared.json"), join(path, FILES.claude));

  for (const agent of ["claude", "gemini"]) varve.ok("hooks", "install", agent);
  const { model, hooks } = JSON.parse(read(FILES.claude));
  expect([model, hooks.PostToolUse.length, hooks.PostToolUse[0], hooks.WorktreeCreate]).toEqual([
    "x",
    2,
    own,
    [own],
  ]);
  expect(read(FILES.gemini)).toContain("\t// mine\r\n");
  for (const agent of ["claude", "gemini"]) varve.ok("hooks", "uninstall", agent);
  expect(JSON.parse(read(FILES.claude))).toEqual(settings);
  expect(read(FILES.gemini)).toBe(commented);
  expect(lstatSync(join(path, FILES.claude)).isSymbolicLink()).toBe(true);
  expect(statSync(join(root, "shared.json")).mode & 0o777).toBe(0o640);
});

test("settings that cannot be understood are refused and left alone", () => {
  const files = {
    [FILES.claude]: '{\n"model": }',
    [FILES.codex]: '{"hooks": {"Stop": 1}}',
    [FILES.opencode]: "mine",
  };
  const { path, read, varve } = bareProject(files);
  expect(varve.fails(1, "hooks", "install", "claude")).toContain("line 2");
  expect(varve.fails(1, "hooks", "install", "codex")).toContain("hooks.Stop");
  expect(varve.fails(1, "hooks", "install", "opencode")).toContain("not written by varve");
  expect(varve.fails(2, "hooks", "install", "vim")).toContain("cursor");
  for (const [file, text] of Object.entries(files)) expect(read(file)).toBe(text);
  expect(existsSync(join(path, FILES.cursor))).toBe(false);
});

test("hooks that came with the files set the retention policy too, but only once", async () => {
  const { root, path, fire, varve } = hookedProject();
  const clone = join(root, "clone");
  cpSync(path, clone, { recursive: true });
  const other = commandLine(root, clone);
  other.ok("init");
  const policyAfterPrompt = async () => {
    await fire("UserPromptSubmit", { prompt: "go", cwd: clone });
    return other.json("workspace", "show").retention;
  };
  expect(await policyAfterPrompt()).toEqual(varve.json("workspace", "show").retention);
  other.ok("workspace", "edit", "--drop-retention");
  expect(await policyAfterPrompt()).toBe(null);
});

test("install says how to leave files out, if the workspace reads an ignore file", () => {
  const { varve } = bareProject();
  expect(varve.ok("hooks", "install", "claude")).toContain("list it in .varveignore");
  varve.ok("workspace", "edit", "--no-ignore-file");
  expect(varve.ok("hooks", "install", "codex")).not.toContain("list it in");
});
