/** The real agents, each in a network namespace that has only loopback, with a home of its own and dummy keys. */
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { needs, needsPrograms, needsRoot } from "../support/needs.js";
import { write } from "../support/sandbox.js";
import { bareProject } from "./support.js";

const MODEL = fileURLToPath(new URL("scripted-model.js", import.meta.url));
/** A directory in which they were installed with `npm install --ignore-scripts`. */
const MODULES = join(process.env.VARVE_TEST_AGENTS ?? "/nowhere", "node_modules");
const PROGRAMS = {
  claude: `@anthropic-ai/claude-code-linux-${process.arch}/claude`,
  codex: ".bin/codex",
  gemini: ".bin/gemini",
  opencode: `opencode-linux-${process.arch}/bin/opencode`,
};
const IN_CI = ["claude", "codex"];

test.for(Object.keys(PROGRAMS))(
  "%s deletes a file through the shell, and rewind brings it back",
  (agent, context) => {
    const program = join(MODULES, PROGRAMS[agent]);
    if (!IN_CI.includes(agent) && !existsSync(program)) context.skip(`${agent} is not in $VARVE_TEST_AGENTS`);
    needs(context, existsSync(program), `${agent} in $VARVE_TEST_AGENTS`);
    needsRoot(context);
    needsPrograms(context, "ip");
    const { root, path, read, varve } = bareProject();
    varve.ok("hooks", "install", agent);
    write(root, { "home/": "" });
    const env = { PATH: process.env.PATH, HOME: join(root, "home"), TMPDIR: root, PWD: path };
    const args = ["--net", process.execPath, MODEL, agent, program, "Tidy", "rm notes.txt"];
    const { status, stdout, stderr } = spawnSync("unshare", args, { cwd: path, env, encoding: "utf8" });
    expect(status, stdout + stderr).toBe(0);
    expect(existsSync(join(path, "notes.txt")), stdout + stderr).toBe(false);

    const steps = varve.json("log").reverse().slice(1);
    expect(
      steps.map(({ labels }) => labels.step),
      stdout + stderr,
    ).toEqual(["prompt", "tool", "end"]);
    expect(steps[1]).toMatchObject({
      description: "Tidy",
      labels: { agent, conversation: steps[0].labels.conversation },
      stats: { deleted: 1 },
    });
    expect(varve.run("rewind")).toMatchObject({ status: 0, stderr: "" });
    expect(read("notes.txt")).toBe("notes\n");
  },
);
