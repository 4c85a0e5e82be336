/**
 * Runs the samples of every page, in order and in one directory for each page and language. A comment `prints: TEXT`
 * must come true, and so must all the output in a transcript. Shell samples that never call `varve` run the project's
 * own scripts, and are left to CI.
 */
import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, expect, test } from "vitest";
import { startMinio } from "../support/minio.js";
import { needsPrograms, needsRoot } from "../support/needs.js";
import { scratch, write } from "../support/sandbox.js";
import { PAGES, PROJECT } from "./pages.js";
import { matches, stepsOf } from "./transcripts.js";

const REMOTE = "s3://bucket/team";
/** The home directory, as transcripts show it. */
const HOME = "/home/me";
const SEPARATOR = "--- exit code ";

/** `set -e` misses a failure before `&&`, so `varve` ends the script itself. The other host is a second store. */
const SHELL = `
  set -euo pipefail
  varve() {
    if [[ $1 == inspect ]]; then
      coproc { exec "$NODE" "$CLI" "$@"; }
      local server=$COPROC_PID
      grep -m 1 http://127.0.0.1 <&"\${COPROC[0]}" || kill $$
      kill "$server"
      wait "$server" || true
    else
      "$NODE" "$CLI" "$@" || kill $$
    fi
  }
  ssh() { VARVE_STORE=$HOME/$1 "\${@:2}"; }
`;

/** Transcripts begin in a git repository, which has untracked files too. */
const REPOSITORY = `
  claude() { "$NODE" "${join(PROJECT, "test/package/scripted-claude.js")}" "$@"; }
  cd project
  git config --global user.name test && git config --global user.email test@example.com
  git init -qb main && git add . && git commit -qm first
  mkdir data && echo rows > data/users.db && echo KEY=1 > .env
`;

/** Shell samples that do not begin with `varve init` go on from these steps. */
const FIRST_STEPS = "varve init && varve snapshot after-setup && echo patch > patch.txt && varve snapshot try-1";

/** Scripted models, for the samples that need one. */
const PROVIDER = `
  import { fakeText } from "@tanstack/ai/testing";
  import { MockLanguageModelV3 } from "ai/test";
  export const adapter = fakeText();
  adapter.setResponses([{ text: "Done." }]);
  const answer = { content: [], finishReason: { unified: "stop" }, usage: { inputTokens: {}, outputTokens: {} } };
  export const model = new MockLanguageModelV3({ doGenerate: { ...answer, warnings: [] } as never });
`;

let minio;
afterAll(() => minio?.stop());

/** A directory with a small project in it, what the samples need of this machine, and a way to run programs there. */
async function prepare(context, samples) {
  const root = scratch();
  write(root, {
    "project/README.md": "the project",
    "project/src/app.js": "const retries = 0;\n\nconst timeout = 10;\n",
    "package.json": '{"type":"module"}',
  });
  mkdirSync(join(root, "node_modules"));
  symlinkSync(PROJECT, join(root, "node_modules/varve"));
  for (const name of ["@tanstack", "@types", "ai"]) {
    symlinkSync(join(PROJECT, "node_modules", name), join(root, "node_modules", name));
  }
  mkdirSync(join(root, "bin"));
  symlinkSync(join(PROJECT, "dist/cli.cjs"), join(root, "bin/varve"));
  const env = {
    PATH: `${join(root, "bin")}:${process.env.PATH}`,
    HOME: root,
    NODE: process.execPath,
    CLI: join(PROJECT, "dist/cli.cjs"),
  };
  let codes = samples.map(({ code }) => code);
  if (codes.some((code) => /driver\W+overlay/.test(code))) needsRoot(context);
  if (codes.some((code) => code.includes("s3://"))) {
    needsPrograms(context, "minio");
    minio ??= await startMinio();
    Object.assign(env, minio.env);
    const url = minio.url();
    codes = codes.map((code) => code.replaceAll(REMOTE, url));
  }
  async function run(program, ...args) {
    const { stdout } = await promisify(execFile)(program, args, { cwd: root, env }).catch((error) =>
      expect.fail(`${error.stdout}${error.stderr}`),
    );
    return stdout;
  }
  return { root, codes, run };
}

function expectPrinted(printed, code) {
  for (const [, text] of code.matchAll(/(?:\/\/|#) prints: (.*)/g)) expect(printed).toContain(text);
}

/** Each sample is a module of its own. One in TypeScript must pass a strict compiler first. */
async function runModules(context, samples) {
  const { root, codes, run } = await prepare(context, samples);
  for (const [index, code] of codes.entries()) {
    const { language } = samples[index];
    write(root, { [`sample.${language}`]: code, "provider.ts": PROVIDER });
    if (language === "ts") {
      const flags = "--strict --skipLibCheck --module nodenext --target es2023 --types node".split(" ");
      await run(join(PROJECT, "node_modules/.bin/tsc"), ...flags, "sample.ts");
    }
    expectPrinted(await run(process.execPath, "sample.js"), code);
  }
  return root;
}

async function runShell(context, samples) {
  const { codes, run } = await prepare(context, samples);
  const script = codes.join("\n");
  const start = /^varve init/m.test(script) ? "" : `{ ${FIRST_STEPS}; } > /dev/null`;
  expectPrinted(await run("bash", "-c", [SHELL, "cd project", start, script].join("\n")), script);
}

/** A command may fail only where the page shows an error. */
async function runTranscripts(context, samples) {
  needsPrograms(context, "git");
  const { root, codes, run } = await prepare(context, samples);
  const steps = codes.flatMap(stepsOf);
  const commands = steps.map(({ command }) => `{ ${command}\n} 2>&1; echo "${SEPARATOR}$?"`);
  const printed = await run("bash", "-o", "pipefail", "-c", [REPOSITORY, ...commands].join("\n"));
  const parts = printed.replaceAll(root, HOME).split(new RegExp(`${SEPARATOR}(\\d+)\n`));
  const wrong = steps.flatMap(({ command, output }, index) => {
    const [text, code] = parts.slice(2 * index);
    const isRight = matches(output, text) && (code !== "0") === /^error: /m.test(output);
    return isRight ? [] : `$ ${command}\n${text}(exit code ${code})`;
  });
  if (wrong.length > 0) expect.fail(`The page differs from:\n${wrong.join("\n")}`);
}

const isTranscript = ({ language }) => language === "console";
const isModule = ({ language }) => language === "js" || language === "ts";
const callsVarve = ({ language, code }) => language === "sh" && /^varve /m.test(code);

for (const { path, samples } of PAGES) {
  if (samples.some(isModule)) {
    test(`the library samples of ${path} run`, (context) => runModules(context, samples.filter(isModule)));
  }
  if (samples.some(isTranscript)) {
    test(`the transcripts of ${path} are true`, (context) => runTranscripts(context, samples.filter(isTranscript)));
  }
  if (samples.some(callsVarve)) {
    test(`the shell samples of ${path} run`, (context) => runShell(context, samples.filter(callsVarve)));
  }
}

test("the README's library sample can be run twice", async (context) => {
  const sample = PAGES[0].samples.find(isModule);
  const workspaces = join(await runModules(context, [sample, sample]), "store/workspaces");
  const forks = readdirSync(workspaces, { recursive: true }).filter((path) => path.endsWith("files/README.md"));
  expect(forks.map((path) => readFileSync(join(workspaces, path), "utf8"))).toEqual(["the project", "the project"]);
});

test("no sample escapes by the name of its language, and those in JSON parse", () => {
  for (const { language, code } of PAGES.flatMap(({ samples }) => samples)) {
    expect(["", "text", "json", "js", "ts", "sh", "console"]).toContain(language);
    if (language === "json") JSON.parse(code);
  }
});

test.for([
  ["a command that fails before &&", runShell, "sh", "varve revert nothing && true\ntrue", /SNAPSHOT_NOT_FOUND/],
  ["an inspector that does not start", runShell, "sh", "varve inspect missing.varve", /missing\.varve/],
  ["other output than it says", runModules, "js", "console.log(1); // prints: 2", /to contain '2'/],
  ["a line too few", runTranscripts, "console", "$ seq 2\n1\n", /differs from:\n\$ seq 2/],
  ["a silent failure", runTranscripts, "console", "$ false\n", /exit code 1/],
  ["a wrong type", runModules, "ts", "export const count: number = '1';", /TS2322/],
])("a sample with %s is caught", async ([, runSamples, language, code, message], context) => {
  await expect(runSamples(context, [{ language, code }])).rejects.toThrow(message);
});
