/**
 * Runs a real coding agent against a model that calls the shell once and then stops. It is meant for a network
 * namespace of its own. Usage: node scripted-model.js AGENT PROGRAM PROMPT SHELL_COMMAND
 */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";

const [agent, program, prompt, command] = process.argv.slice(2);
const { HOME } = process.env;
const named = (events) =>
  events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
const unnamed = (events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");

function put(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" ? content : JSON.stringify(content));
}

const AGENTS = {
  claude: {
    tool: "Bash",
    setUp: (url) => ({
      args: ["-p", prompt, "--allowedTools", "Bash"],
      env: { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: "dummy", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1" },
    }),
    answer: (calls) =>
      named([
        {
          type: "message_start",
          message: {
            id: `m${calls}`,
            role: "assistant",
            model: "m",
            content: [],
            usage: { input_tokens: 1, output_tokens: 1 },
          },
        },
        {
          type: "content_block_start",
          index: 0,
          content_block: calls
            ? { type: "tool_use", id: "t1", name: "Bash", input: {} }
            : { type: "text", text: "" },
        },
        {
          type: "content_block_delta",
          index: 0,
          delta: calls
            ? { type: "input_json_delta", partial_json: JSON.stringify({ command }) }
            : { type: "text_delta", text: "Done." },
        },
        { type: "content_block_stop", index: 0 },
        {
          type: "message_delta",
          delta: { stop_reason: calls ? "tool_use" : "end_turn" },
          usage: { output_tokens: 1 },
        },
        { type: "message_stop" },
      ]),
  },
  codex: {
    tool: "exec_command",
    setUp(url) {
      const lines = [
        'model = "m"',
        'model_provider = "local"',
        "check_for_update_on_startup = false",
        "analytics.enabled = false",
      ];
      lines.push(`model_providers.local = { name = "local", base_url = "${url}/v1", wire_api = "responses" }`);
      lines.push(`projects.${JSON.stringify(process.cwd())}.trust_level = "trusted"`);
      put(join(HOME, ".codex/config.toml"), lines.join("\n"));
      return {
        args: ["exec", "-s", "workspace-write", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", prompt],
      };
    },
    answer: (calls) =>
      named([
        { type: "response.created", response: { id: "r" } },
        {
          type: "response.output_item.done",
          item: calls
            ? {
                type: "function_call",
                call_id: "t1",
                name: "exec_command",
                arguments: JSON.stringify({ cmd: command, login: false }),
              }
            : { type: "message", role: "assistant", content: [{ type: "output_text", text: "Done." }] },
        },
        { type: "response.completed", response: { id: "r" } },
      ]),
  },
  gemini: {
    tool: "run_shell_command",
    setUp(url) {
      const settings = {
        security: { auth: { selectedType: "gemini-api-key" } },
        privacy: { usageStatisticsEnabled: false },
      };
      put(join(HOME, ".gemini/settings.json"), { ...settings, general: { enableAutoUpdate: false } });
      const env = { GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: "dummy", GEMINI_CLI_TRUST_WORKSPACE: "true" };
      return { args: ["--yolo", "-m", "gemini-2.5-flash", "-p", prompt], env };
    },
    answer(calls) {
      const part = calls ? { functionCall: { name: "run_shell_command", args: { command } } } : { text: "Done." };
      return unnamed([{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }] }]);
    },
  },
  opencode: {
    tool: "bash",
    setUp(url) {
      const local = {
        npm: "@ai-sdk/openai-compatible",
        options: { baseURL: `${url}/v1`, apiKey: "dummy" },
        models: { m: {} },
      };
      put(join(HOME, ".config/opencode/opencode.json"), {
        provider: { local },
        model: "local/m",
        autoupdate: false,
      });
      // Without these it tries to install its plugin package.
      const dependencies = { "@opencode-ai/plugin": "*" };
      for (const directory of [join(HOME, ".config/opencode"), ".opencode"]) {
        put(join(directory, "package.json"), { dependencies });
        put(join(directory, "package-lock.json"), { packages: { "": { dependencies } } });
        mkdirSync(join(directory, "node_modules"), { recursive: true });
      }
      return { args: ["run", prompt], env: { OPENCODE_DISABLE_MODELS_FETCH: "1" } };
    },
    answer(calls) {
      const call = {
        index: 0,
        id: "t1",
        type: "function",
        function: { name: "bash", arguments: JSON.stringify({ command, description: "x" }) },
      };
      const choice = {
        index: 0,
        delta: calls ? { tool_calls: [call] } : { content: "Done." },
        finish_reason: calls ? "tool_calls" : "stop",
      };
      return `${unnamed([{ id: "r", choices: [choice] }])}data: [DONE]\n\n`;
    },
  },
};

execFileSync("ip", ["link", "set", "lo", "up"]);
const { tool, setUp, answer } = AGENTS[agent];
let hasCalled = false;
const server = createServer(async (request, response) => {
  // An agent also asks for titles and the like, without offering its tools.
  const calls = !hasCalled && (await text(request)).includes(`"name":"${tool}"`);
  hasCalled ||= calls;
  response.writeHead(200, { "content-type": "text/event-stream" }).end(answer(calls));
});
await once(server.listen(0, "127.0.0.1"), "listening");
const { args, env } = setUp(`http://127.0.0.1:${server.address().port}`);
const child = spawn(program, args, {
  env: { ...process.env, ...env },
  stdio: ["ignore", "inherit", "inherit"],
  timeout: 90_000,
});
process.exit((await once(child, "exit"))[0] ?? 1);
