import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { expect, it, onTestFinished } from "vitest";
import { MAIN, project } from "../cli/run.js";
import { home } from "../git/support.js";
import { until } from "../support/processes.js";
import { write } from "../support/sandbox.js";
import { sha256, textIn } from "./support.js";

async function connect(store, ...flags) {
  const args = [MAIN, "--store", store.path, "-w", "main", "mcp", ...flags];
  const transport = new StdioClientTransport({ command: process.execPath, args, stderr: "pipe" });
  const log = [];
  transport.stderr.on("data", (text) => log.push(text));
  const client = new Client({ name: "test", version: "1" });
  onTestFinished(() => client.close());
  await client.connect(transport);
  const call = async (name, input) => {
    const { content, structuredContent, isError } = await client.callTool({ name, arguments: input });
    if (isError) return content[0].text;
    expect(JSON.parse(content[0].text)).toEqual(structuredContent);
    return structuredContent;
  };
  return { client, call, log };
}

const request = (id, method, params) => `${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`;

it("the official client saves, reads and forks the chosen workspace", async () => {
  const { root, store, ws } = await project();
  const { client, call } = await connect(store, "--run-id", "r1", "--fork-dir", join(root, "forks"));
  expect(client.getServerVersion().name).toBe("varve");
  expect((await client.listTools()).tools).toMatchObject([
    { name: "save_sandbox_snapshot", inputSchema: { required: ["label"], additionalProperties: false } },
    { name: "fork_sandbox_snapshot", annotations: { destructiveHint: false } },
    { name: "read_sandbox_snapshot_artifact", annotations: { readOnlyHint: true } },
  ]);
  write(ws.path, { "a.txt": "two" });
  const { checkpointId } = await call("save_sandbox_snapshot", { label: "second" });
  expect((await store.snapshots.get(checkpointId)).labels).toEqual({ threadId: "main", runId: "r1" });
  expect((await call("read_sandbox_snapshot_artifact", { checkpointId, path: "a.txt" })).hash).toBe(sha256("two"));
  const { destinationThreadId } = await call("fork_sandbox_snapshot");
  expect(textIn({ path: join(root, "forks", destinationThreadId) }, "a.txt")).toBe("two");
  await expect(call("revert_sandbox_snapshot", { checkpointId })).rejects.toThrow("There is no tool");
});

it("refusals are results that the model reads, with the full reason in the log", async () => {
  const { store, ws } = await project();
  const { call, log } = await connect(
    store,
    "--include",
    "list, revert",
    "--include",
    "diff",
    "--max-saves",
    "1",
    "--max-forks",
    "0",
  );
  const writer = await ws.acquireWriter();
  expect(await call("save_sandbox_snapshot", { label: "x" })).toMatch(/^WRITER_CONFLICT: /);
  await until(() => log.join("").includes(`leased by process ${process.pid}`));
  await writer.release();
  expect(await call("save_sandbox_snapshot", { label: "x", threadId: "b" })).toMatch(/^INVALID_ARGUMENT: /);
  write(ws.path, { "a.txt": "two" });
  await call("save_sandbox_snapshot", { label: "x" });
  expect(await call("save_sandbox_snapshot", { label: "y" })).toMatch(/^LIMIT_EXCEEDED: /);
  expect(await call("fork_sandbox_snapshot", {})).toMatch(/^LIMIT_EXCEEDED: /);
  await call("revert_sandbox_snapshot", { checkpointId: "base" });
  expect((await call("diff_sandbox_snapshots", {})).changes).toEqual([{ path: "a.txt", kind: "modified" }]);
  expect((await call("list_sandbox_snapshots", {})).checkpoints).toMatchObject([
    { label: "x" },
    { label: "base", active: true },
  ]);
});

it("the server passes over a line that is no message, answers what is in flight when its input ends, and exits", async () => {
  const { varve } = await project();
  const { child, ended } = varve.start("mcp");
  child.stdin.end(
    `hello\n${request(1, "tools/call", { name: "save_sandbox_snapshot", arguments: { label: "last" } })}`,
  );
  const { status, stdout, stderr } = await ended;
  expect({ status, stderr }).toEqual({ status: 0, stderr: expect.stringMatching(/^warning: .*JSON/) });
  expect(JSON.parse(stdout)).toMatchObject({ id: 1, result: { structuredContent: { label: "last" } } });
});

it("the server ends quietly on SIGTERM", async () => {
  const { child, printed, ended } = (await project()).varve.start("mcp");
  child.stdin.write(request(1, "ping"));
  await printed('"id":1');
  child.kill("SIGTERM");
  expect(await ended).toMatchObject({ status: 143, stderr: "" });
});

it("a mistake on the command line is told before any message is read", async () => {
  const { varve } = await project();
  expect(varve.fails(2, "mcp", "--include", "remove")).toContain("Choose from: list, diff, revert");
  expect(varve.fails(1, "-w", "none", "mcp")).toContain("WORKSPACE_NOT_FOUND");
});

it("a fork gets a git repository of its own", async (context) => {
  const { root, sh, head } = home(context, "repo app; cd app; varve init --name main");
  const { call } = await connect({ path: join(root, "store") }, "--fork-dir", join(root, "forks"));
  await call("save_sandbox_snapshot", { label: "first" });
  const { destinationThreadId } = await call("fork_sandbox_snapshot");
  const fork = join("forks", destinationThreadId);
  expect([head(fork), sh(fork, "git status -s")]).toEqual([head("app"), ""]);
});
