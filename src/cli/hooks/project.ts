/** What the other commands need to know of a project's hooks. */

import { realpathSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { counted, escaped, localTime, number, quoted } from "../../display/text.js";
import type { Store, Workspace } from "../../index.js";
import { userStore } from "../default-store.js";
import { realPath, within } from "../paths.js";
import type { Session } from "../session.js";
import type { AgentName } from "./agents.js";
import { AGENT_NAMES } from "./agents.js";
import { HookConfig } from "./config.js";
import type { HookFailure } from "./failures.js";
import { readFailures } from "./failures.js";

const MAX_LISTED = 5;

/**
 * The command that an agent should run. A settings file is often shared, so it is just "varve" if the PATH has this
 * program. The directories that npm and npx add for one command do not count.
 */
export function hookCommand({ path }: Store, agent: AgentName): string[] {
  const script = realpathSync(process.argv[1] as string);
  const lasting = (process.env.PATH ?? "")
    .split(delimiter)
    .filter((each) => isAbsolute(each) && !each.includes("/node_modules/"));
  const program = lasting.some((each) => realPath(join(each, "varve")) === script)
    ? ["varve"]
    : [process.execPath, script];
  return [...program, "hook", agent, ...(path === userStore() ? [] : ["--store", path])];
}

export function installedAgents({ path }: Workspace): AgentName[] {
  return AGENT_NAMES.filter((agent) => new HookConfig(path, agent).isInstalled);
}

/** Runs `restore`, and then puts back the hooks that it removed or changed. */
export async function keepingHooks<Result>(
  session: Session,
  workspace: Workspace,
  restore: () => Promise<Result>,
): Promise<Result> {
  const kept = installedAgents(workspace).map(
    (agent) => [agent, new HookConfig(workspace.path, agent).remember()] as const,
  );
  const result = await restore();
  for (const [agent, putBack] of kept) {
    try {
      putBack();
    } catch (error) {
      session.out.warn(`The hooks for ${agent} could not be put back. ${escaped((error as Error).message)}`);
    }
  }
  return result;
}

/** The agents' settings are files of the workspace, so a revert changes them too. `before` had hooks until then. */
export function warnOfChangedHooks({ out }: Session, workspace: Workspace, before: readonly AgentName[]): void {
  const now = installedAgents(workspace);
  for (const agent of before.filter((each) => !now.includes(each)))
    out.warn(`That removed the hooks for ${agent}. "varve hooks install ${agent}" puts them back.`);
  for (const agent of now.filter((each) => !before.includes(each)))
    out.warn(`That brought back the hooks for ${agent}. "varve hooks uninstall ${agent}" removes them.`);
}

/** By their files, oldest first. */
export async function failuresOf(session: Session, { path }: Workspace): Promise<Map<string, HookFailure>> {
  return readFailures((await session.store()).path, (directory) => within(path, directory) !== undefined);
}

/** Warns of the checkpoints that failed and of a retention policy that is not met. Returns the former. */
export async function warnOfFailures(session: Session, workspace: Workspace): Promise<HookFailure[]> {
  const { out } = session;
  const { retentionProblem } = await workspace.info();
  if (retentionProblem) out.warn(`The retention policy is not met. ${escaped(retentionProblem)}`);
  const failures = [...(await failuresOf(session, workspace)).values()];
  if (failures.length === 0) return failures;
  out.warn(`${counted(failures.length, "checkpoint")} failed. "varve hooks clear" dismisses this.`);
  if (failures.length > MAX_LISTED) out.note(`  ${number(failures.length - MAX_LISTED)} earlier, and:`);
  for (const { at, agent, step, prompt, message } of failures.slice(-MAX_LISTED)) {
    const what = [agent, step, prompt && quoted(prompt.slice(0, 40))].filter(Boolean).join(" ");
    out.note(`  ${localTime(at)}${what && `, ${escaped(what)}`}: ${escaped(message)}`);
  }
  return failures;
}
