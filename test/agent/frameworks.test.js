/** The tools in the real agent loops, driven by a scripted model. */
import { chat, maxIterations } from "@tanstack/ai";
import { fakeText } from "@tanstack/ai/testing";
import { generateText, stepCountIs } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { createSnapshotTools } from "varve/agent";
import { expect, it } from "vitest";
import { sandbox } from "../support/sandbox.js";
import { sha256, textIn } from "./support.js";

/** A model's steps. Each is given the answers that the model has read so far, and makes some calls at once. */
const SCRIPT = [
  () => [
    ["save_sandbox_snapshot", { label: "ready" }],
    ["fork_sandbox_snapshot", {}],
  ],
  ([{ checkpointId }]) => [["read_sandbox_snapshot_artifact", { checkpointId, path: "report.csv" }]],
  () => [["fork_sandbox_snapshot", { checkpointId: "none" }]],
  () => [["save_sandbox_snapshot", { label: "x", threadId: "other" }]],
  () => [],
];

/** Each runs the script, and returns the schemas that the model was offered and the answers that it read. */
async function inTanStack(tools) {
  const seen = {};
  const adapter = fakeText();
  adapter.setResponses(
    SCRIPT.map((step) => ({ request }) => {
      seen.schemas = request.tools.map(({ inputSchema }) => inputSchema);
      const answers = request.messages
        .filter(({ role }) => role === "tool")
        .map(({ content }) => JSON.parse(content));
      seen.answers = answers.map((answer) => answer.error ?? answer);
      return { text: "Working.", toolCalls: step(seen.answers).map(([name, input]) => ({ name, input })) };
    }),
  );
  const messages = [{ role: "user", content: "Go." }];
  await chat({
    adapter,
    threadId: "main",
    messages,
    tools,
    agentLoopStrategy: maxIterations(SCRIPT.length),
    stream: false,
  });
  return seen;
}

async function inVercel(tools) {
  const seen = {};
  const steps = [...SCRIPT];
  const model = new MockLanguageModelV3({
    async doGenerate(request) {
      seen.schemas = request.tools.map(({ inputSchema }) => inputSchema);
      seen.answers = request.prompt
        .filter(({ role }) => role === "tool")
        .flatMap(({ content }) => content.map(({ output }) => output.value));
      const content = steps
        .shift()(seen.answers)
        .map(([toolName, input], index) => ({
          type: "tool-call",
          toolCallId: `${steps.length}-${index}`,
          toolName,
          input: JSON.stringify(input),
        }));
      const finishReason = { unified: content.length > 0 ? "tool-calls" : "stop" };
      return { content, finishReason, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
    },
  });
  const byName = Object.fromEntries(tools.map((tool) => [tool.name, tool]));
  await generateText({ model, prompt: "Go.", tools: byName, stopWhen: stepCountIs(SCRIPT.length) });
  return seen;
}

it.each([
  ["TanStack AI", inTanStack],
  ["the Vercel AI SDK", inVercel],
])("a model in %s saves, forks, reads, and is told of its mistakes", async (_name, run) => {
  const { store, ws } = await sandbox({ "report.csv": "a,b\n" });
  const tools = createSnapshotTools(store, {
    threadId: "main",
    runId: "r",
    createThreadId: () => "branch",
    include: ["list", "diff", "revert"],
  });
  const { schemas, answers } = await run(tools);

  expect(schemas).toEqual(JSON.parse(JSON.stringify(tools.map(({ inputSchema }) => inputSchema))));
  expect(schemas[0]).toMatchObject({
    type: "object",
    properties: { label: { type: "string" } },
    required: ["label"],
    additionalProperties: false,
  });
  const checkpointId = (await ws.info()).active;
  expect(answers).toEqual([
    { checkpointId, label: "ready", threadId: "main" },
    { checkpointId, destinationThreadId: "branch" },
    { checkpointId, path: "report.csv", name: "report.csv", size: 4, mediaType: "text/csv", hash: sha256("a,b\n") },
    expect.stringMatching(/^SNAPSHOT_NOT_FOUND: /),
    expect.stringContaining("takes only these fields: label"),
  ]);
  expect(await store.snapshots.list()).toHaveLength(1);
  expect(textIn(await store.workspaces.get("branch"), "report.csv")).toBe("a,b\n");
});
