/** hooks, which sets a project up for a coding agent, and hook, which that agent runs. */

import { rmSync } from "node:fs";
import { Argument, type Command } from "commander";
import { counted, quoted, shown } from "../../display/text.js";
import type { RetentionPolicy, Store, VarveError, Workspace } from "../../index.js";
import { age } from "../arguments.js";
import { byDefault, define } from "../define.js";
import { contentOf, describeRetention } from "../describe.js";
import { UsageError } from "../failure.js";
import type { Agent, AgentName } from "../hooks/agents.js";
import { AGENT_NAMES, AGENTS } from "../hooks/agents.js";
import { checkpoint, findWorkspace, noteFailure, pruneInBackground, tooSlow } from "../hooks/checkpoint.js";
import { HookConfig } from "../hooks/config.js";
import type { HookEvent } from "../hooks/event.js";
import { parseEvent } from "../hooks/event.js";
import { failuresOf, hookCommand, installedAgents, warnOfFailures } from "../hooks/project.js";
import type { HookRequest } from "../hooks/request.js";
import { DEADLINE_SECONDS, readRequest } from "../hooks/request.js";
import { AUTOMATIC, dropRetention, setRetention } from "../hooks/retention.js";
import { createWorktree, removeWorktree } from "../hooks/worktree.js";
import { createWorkspace, ignoreFileAdvice } from "../new-workspace.js";
import type { Session } from "../session.js";
import { table } from "../terminal/table.js";
import { warnOfGaps } from "../warnings.js";

/** How long after the deadline a call that ignores it, such as one that waits for the catalog, is given up. */
const GRACE_MS = 2000;

function projectOf(session: Session, workspace: Workspace | undefined): string {
  return workspace?.path ?? session.cwd;
}

async function install(session: Session, agent: AgentName): Promise<void> {
  const store = await session.store({ create: true });
  const existing = await session.workspaceIfAny();
  const config = new HookConfig(projectOf(session, existing), agent);
  const write = config.prepare(hookCommand(store, agent));
  const workspace = existing ?? (await createWorkspace(session, session.cwd, {}));
  const changed = write();
  await setRetention(workspace, session.call);
  const info = await workspace.info();
  // The first snapshot reads every file, and might not fit in a hook's deadline.
  const first = { description: "Hooks installed", labels: AUTOMATIC, ifChanged: true, allowUnstable: true };
  const saved = await workspace.snapshot({ ...session.call, ...first, allowEmpty: true });

  const { note } = AGENTS[agent] as Agent;
  const lines = [
    !existing && `Created the workspace ${quoted(info.name)} at ${shown(info.path)}. Its .git is never touched.`,
    `${changed ? "Added the hooks to" : "The hooks are already in"} ${shown(config.file)}.`,
    !saved.unchanged && `Saved ${contentOf(saved)} in the store at ${shown(store.path)}.`,
    info.ignoreFile !== null && ignoreFileAdvice(info.ignoreFile),
    `Retention: ${describeRetention(info.retention as RetentionPolicy)}.`,
    note,
    `From ${agent}'s next start, "varve log" shows each step, and "varve rewind" takes back the last prompt.`,
  ];
  const record = { agent, file: config.file, changed, workspace: info };
  session.out.result(
    record,
    lines.filter((line) => typeof line === "string"),
  );
  warnOfGaps(session.out, saved);
}

async function uninstall(session: Session, agent: AgentName): Promise<void> {
  // Hooks that came with a clone can be removed without a store.
  const workspace = await session.workspaceIfAny().catch((error: VarveError) => {
    if (error.details?.reason !== "no-store") throw error;
    return undefined;
  });
  const config = new HookConfig(projectOf(session, workspace), agent);
  const changed = config.uninstall();
  const isLast = changed && workspace && installedAgents(workspace).length === 0;
  if (isLast) await dropRetention(workspace, session.call);
  const line = changed
    ? `Removed the hooks from ${shown(config.file)}. The snapshots stay.`
    : `There are no hooks of varve's in ${shown(config.file)}.`;
  session.out.result({ agent, file: config.file, changed }, [line]);
}

async function list(session: Session): Promise<void> {
  const workspace = await session.workspace();
  const agents = installedAgents(workspace);
  const lines = table(agents.map((agent) => [agent, AGENTS[agent].file]));
  const none = `No hooks are installed. "varve hooks install AGENT" takes ${AGENT_NAMES.join(", ")}.`;
  session.out.result(
    { agents, failures: await warnOfFailures(session, workspace) },
    agents.length > 0 ? lines : [none],
  );
}

async function clear(session: Session): Promise<void> {
  const failures = await failuresOf(session, await session.workspace());
  for (const file of failures.keys()) rmSync(file, { force: true });
  session.out.result({ cleared: failures.size }, [`Dismissed ${counted(failures.size, "failed checkpoint")}.`]);
}

/** Claude needs the new directory on standard output, and a failure if there is none. */
async function makeWorktree(session: Session, request: HookRequest, event: HookEvent): Promise<void> {
  const source = await findWorkspace(await session.store(), [...event.directories, ...request.directories]);
  session.out.line(await createWorktree(session, source, event.worktree));
}

async function hook(session: Session, agent: string | undefined, { timeout }: { timeout?: number }): Promise<void> {
  session.out.progress.disable();
  const request = session.hookRequest ?? (await readRequest(session.storePath, agent, timeout && timeout / 1000));
  let event: HookEvent | undefined;
  let timer: NodeJS.Timeout | undefined;
  try {
    event = parseEvent(request);
    if (event.kind === "worktree-create") return makeWorktree(session, request, event);
    const open = (): Promise<Store> => session.store({ autoPrune: false });
    if (event.kind === "worktree-remove")
      return await open().then(() => removeWorktree(session, event as HookEvent));
    const giveUp = (): void => {
      noteFailure(request, event, tooSlow());
      process.exit(0);
    };
    timer = setTimeout(giveUp, request.deadline + GRACE_MS - Date.now());
    const workspace = await checkpoint(open, request, event, session.interrupts.signal);
    if (workspace) await pruneInBackground(await open(), workspace).catch(() => {});
  } catch (error) {
    noteFailure(request, event, error);
  } finally {
    clearTimeout(timer);
  }
}

export function addHooks(program: Command, session: Session): void {
  const group = define(
    program,
    "hooks",
    `checkpoint every step of a coding agent
    The agent then has varve take a snapshot before each prompt, after each tool call that changed a file, and at the
    end of each turn. "varve log" shows them, and "varve rewind" goes back.`,
    { "hooks install claude": "", hooks: "show what is installed, and any checkpoints that failed" },
  );
  const agent = (): Argument => new Argument("<agent>").choices(AGENT_NAMES);
  define(group, "install", "add the hooks to the agent's settings in this project\nRuns init if needed.", {
    "hooks install codex": "",
  })
    .addArgument(agent())
    .action((name: AgentName) => install(session, name));
  define(group, "uninstall", "remove the hooks, and keep the snapshots", { "hooks uninstall codex": "" })
    .addArgument(agent())
    .action((name: AgentName) => uninstall(session, name));
  define(group, "clear", "dismiss the warnings about failed checkpoints", { "hooks clear": "" }).action(() =>
    clear(session),
  );
  byDefault(group, () => list(session));

  define(
    program,
    "hook [agent]",
    `take the checkpoint for an agent's event, read as JSON from standard input
    This is what the hooks run. It prints nothing and does not fail: status, log and rewind report any failure.`,
    { "hook claude < event.json": "" },
  )
    .option("--timeout <age>", `give up after this long (default: ${DEADLINE_SECONDS}s)`, age)
    .allowExcessArguments()
    .action((name: string | undefined, flags: { timeout?: number }, { args }: Command) => {
      if (group.commands.some((command) => command.name() === name))
        throw new UsageError(`"${name}" is not an agent.`, `Did you mean "varve hooks ${name}"?`);
      if (args.length > 1) throw new UsageError("hook takes at most one agent.", 'See "varve hook --help".');
      return hook(session, name, flags);
    });
}
