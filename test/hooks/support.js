import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { commandLine } from "../cli/run.js";
import { scratch, write } from "../support/sandbox.js";

/** A project that is not a workspace yet. */
export function bareProject(files = { "notes.txt": "notes\n" }) {
  const root = scratch();
  const path = join(root, "app");
  write(path, files);
  const read = (file) => readFileSync(join(path, file), "utf8");
  return { root, path, read, varve: commandLine(root, path, { TMPDIR: root }) };
}

/** A project with Claude's hooks. `fire` runs the installed command as the agent would. */
export function hookedProject(files) {
  const project = bareProject(files);
  project.varve.ok("hooks", "install", "claude");
  const [{ command }] = JSON.parse(project.read(".claude/settings.json")).hooks.Stop[0].hooks;
  const run = async (input, flags = "", cwd = project.path) => {
    const child = spawn("sh", ["-c", `${command} ${flags}`], {
      cwd,
      env: { TMPDIR: project.root, PATH: process.env.PATH, HOME: project.root },
    });
    child.stdin.on("error", () => {}).end(input);
    const [stdout, stderr, [status]] = await Promise.all([
      text(child.stdout),
      text(child.stderr),
      once(child, "exit"),
    ]);
    return { status, stdout, stderr };
  };
  const fire = (hook_event_name, fields, flags) =>
    run(JSON.stringify({ hook_event_name, session_id: "one", cwd: project.path, ...fields }), flags);
  const turn = async (prompt, files) => {
    await fire("UserPromptSubmit", { prompt });
    write(project.path, files);
    await fire("PostToolUse", { tool_name: "Bash" });
    await fire("Stop");
  };
  const steps = () =>
    project.varve
      .json("log")
      .reverse()
      .slice(1)
      .map(({ labels, description }) => `${labels.agent} ${labels.tool ?? labels.step}: ${description}`);
  return { ...project, run, fire, turn, steps };
}

export const SILENT = { status: 0, stdout: "", stderr: "" };
