/**
 * Stands in for `claude -p PROMPT` in the samples: it calls the hooks in the project's settings around one tool call.
 * test/hooks/agents.test.js runs the real programs.
 */
import { execSync } from "node:child_process";
import { readFileSync } from "node:fs";

const TOOL_CALLS = {
  "Add a greeting": ["Edit", "echo 'console.log(\"Hello\");' >> src/app.js"],
  "Tidy up": ["Bash", "rm -r .env data"],
};

const prompt = process.argv[3];
const [tool_name, command] = TOOL_CALLS[prompt];
const { hooks } = JSON.parse(readFileSync(".claude/settings.json", "utf8"));

function fire(hook_event_name, fields) {
  const input = JSON.stringify({ hook_event_name, session_id: prompt, cwd: process.cwd(), ...fields });
  for (const hook of hooks[hook_event_name].flatMap((group) => group.hooks)) execSync(hook.command, { input });
}

fire("UserPromptSubmit", { prompt });
execSync(command);
fire("PostToolUse", { tool_name });
fire("Stop");
