/** Serves the agent tools over the Model Context Protocol. Standard output carries only protocol messages. */
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import type { CallToolResult, ToolAnnotations } from "@modelcontextprotocol/sdk/types.js";
import { type Command, Option } from "commander";
import type { SnapshotTool, SnapshotToolsOptions } from "../../agent/index.js";
import { escaped } from "../../display/text.js";
import type { VarveError } from "../../index.js";
import { count, list } from "../arguments.js";
import { define } from "../define.js";
import { CliError, UsageError } from "../failure.js";
import { repositoriesFromSnapshot } from "../git/fork.js";
import type { Session } from "../session.js";

interface Flags extends Pick<SnapshotToolsOptions, "runId" | "maxSaves" | "maxForks" | "state"> {
  include?: string[];
  forkDir?: string;
}

const SDK = "@modelcontextprotocol/sdk";
const OPTIONAL_TOOLS = ["list", "diff", "revert", "apply"] as const;

/** Clients use these hints to decide which calls need the user's approval. */
const HINTS: Record<SnapshotTool["name"], ToolAnnotations> = {
  save_sandbox_snapshot: { destructiveHint: false },
  fork_sandbox_snapshot: { destructiveHint: false },
  read_sandbox_snapshot_artifact: { readOnlyHint: true },
  list_sandbox_snapshots: { readOnlyHint: true },
  diff_sandbox_snapshots: { readOnlyHint: true },
  revert_sandbox_snapshot: { destructiveHint: true },
  apply_sandbox_snapshot: { destructiveHint: true },
};

async function loadSdk() {
  try {
    return await Promise.all([
      import("@modelcontextprotocol/sdk/server/index.js"),
      import("@modelcontextprotocol/sdk/server/stdio.js"),
      import("@modelcontextprotocol/sdk/types.js"),
    ]);
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code !== "MODULE_NOT_FOUND" || !message.includes(`'${SDK}/`)) throw error;
    throw new CliError("UNSUPPORTED", `"varve mcp" needs the package ${SDK}, which is not installed.`, {
      details: { reason: "missing-package", package: SDK },
      hint: `Install it beside varve: "npm install ${SDK}", with -g if varve is global.`,
    });
  }
}

function included(typed: string[] = []): SnapshotToolsOptions["include"] {
  const names = typed.flatMap((text) => text.split(",")).map((name) => name.trim());
  const unknown = names.find((name) => !OPTIONAL_TOOLS.some((known) => known === name));
  if (unknown !== undefined)
    throw new UsageError(`There is no tool "${unknown}". Choose from: ${OPTIONAL_TOOLS.join(", ")}.`);
  return OPTIONAL_TOOLS.filter((name) => names.includes(name));
}

/** A tool error is returned as a result, so that the model sees it. Its cause goes only to the server's log. */
async function answer({ out }: Session, result: Promise<object>): Promise<CallToolResult> {
  try {
    const structuredContent = { ...(await result) };
    return { content: [{ type: "text", text: JSON.stringify(structuredContent) }], structuredContent };
  } catch (error) {
    const { message, cause } = error as VarveError;
    if (cause instanceof Error) out.warn(escaped(cause.message));
    return { content: [{ type: "text", text: message }], isError: true };
  } finally {
    await out.flush();
  }
}

/** Serves until the client closes standard input or a signal arrives. */
async function serve(session: Session, version: string, flags: Flags): Promise<void> {
  session.out.reserveForData();
  const include = included(flags.include);
  const { runId = randomUUID(), maxSaves, maxForks, state } = flags;
  const forkDir = flags.forkDir === undefined ? undefined : session.hostPath(flags.forkDir);
  const workspace = await session.workspace();
  const threadId = workspace.name;
  const [{ Server }, { StdioServerTransport }, protocol] = await loadSdk();
  const { createSnapshotTools } = await import("../../agent/index.js");
  const forkPath = forkDir === undefined ? undefined : (name: string) => join(forkDir, name);
  const tools = createSnapshotTools(await session.store(), {
    threadId,
    runId,
    include,
    maxSaves,
    maxForks,
    state,
    forkPath,
    onForked: async ({ workspace, checkpointId }) =>
      repositoriesFromSnapshot(session, workspace, await session.lookup(checkpointId)),
  });

  // The SDK's higher-level server accepts only zod schemas.
  const server = new Server({ name: "varve", version }, { capabilities: { tools: {} } });
  const answers = new Set<Promise<CallToolResult>>();
  server.setRequestHandler(protocol.ListToolsRequestSchema, () => ({
    tools: tools.map(({ name, description, inputSchema }) => ({
      name,
      description,
      inputSchema,
      annotations: { ...HINTS[name], openWorldHint: false },
    })),
  }));
  server.setRequestHandler(protocol.CallToolRequestSchema, ({ params }, { signal }) => {
    const tool = tools.find(({ name }) => name === params.name);
    if (!tool) throw new protocol.McpError(protocol.ErrorCode.InvalidParams, `There is no tool ${params.name}.`);
    const pending = answer(session, tool.execute(params.arguments as never, { abortSignal: signal }));
    answers.add(pending);
    return pending.finally(() => answers.delete(pending));
  });

  const { out, interrupts } = session;
  server.onerror = ({ message }) => {
    out.warn(escaped(message));
    void out.flush();
  };
  const ended = new Promise<void>((resolve) => {
    server.onclose = resolve;
    process.stdin.once("end", resolve);
  });
  await out.flush();
  interrupts.signal.throwIfAborted();
  // A signal cancels the calls in flight. At the end of the input, they are still answered.
  interrupts.signal.addEventListener("abort", () => void server.close());
  // Calls scan until the watcher is ready. It ends with the store.
  workspace.watch().catch(() => {});
  await server.connect(new StdioServerTransport());
  await ended;
  await Promise.all(answers);
  process.exitCode = interrupts.exitCode;
}

export function addMcp(program: Command, session: Session): void {
  define(
    program,
    "mcp",
    `serve the agent tools to an MCP client, over standard input and output
    The client can save the workspace, fork its snapshots and describe their files.
    It cannot see unrelated workspaces.`,
    { "-w job-7 mcp": "", "mcp --include list,diff,revert,apply --max-saves 100": "with all tools" },
  )
    .addOption(new Option("--include <tools>", "also offer these tools: list, diff, revert, apply").argParser(list))
    .option("--max-saves <n>", "limit how many snapshots the tools can save in this workspace", count)
    .option("--max-forks <n>", "limit how many forks of this workspace the tools can create", count)
    .option("--fork-dir <dir>", "put forks in this directory (default: in the store)")
    .option("--run-id <id>", "set the runId label of each snapshot (default: a new id for each server)")
    .option("--no-state", "fork and revert only the files, not the state directory")
    .action((flags: Flags) => serve(session, program.version() as string, flags));
}
