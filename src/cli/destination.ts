/** --to and --history, for the commands that move snapshots between hosts. */
import { type Command, Option } from "commander";
import { mention, quoted, shown } from "../display/text.js";
import type { DriverName, NewWorkspaceOptions, Pairs, Snapshot, Store, WorkspaceInfo } from "../index.js";
import { UsageError } from "./failure.js";
import { repositoriesFromSnapshot } from "./git/fork.js";
import { warnOfCreated } from "./new-workspace.js";
import type { Session } from "./session.js";
import { compatOption, driverOption, NO_RELOCATE, nameFor } from "./settings.js";

export interface DestinationFlags {
  to?: string;
  workspaceName?: string;
  driver?: DriverName;
  compat?: Pairs;
  state?: boolean;
  relocate?: boolean;
}

export function historyOption(prefix = ""): Option {
  return new Option(
    "--history",
    `${prefix}include its ancestors, and its workspace's settings, labels and default`,
  );
}

export function withDestinationFlags(command: Command): Command {
  return command
    .option("--to <dir>", "also create a workspace there; the directory must be new or empty")
    .option("--workspace-name <name>", "with --to: its name (default: the directory's)")
    .addOption(driverOption())
    .addOption(compatOption())
    .option("--no-state", "with --to: restore the files without the snapshot's state")
    .option("--no-relocate", `with --to: ${NO_RELOCATE}`);
}

export function checkDestination({ to, workspaceName, driver, compat, state, relocate }: DestinationFlags): void {
  if (to === undefined && (workspaceName !== undefined || driver || compat || !state || !relocate))
    throw new UsageError("--workspace-name, --driver, --compat, --no-state and --no-relocate need --to.");
}

export async function destinationOf(
  session: Session,
  store: Store,
  { to, workspaceName, driver, compat, state, relocate }: DestinationFlags,
): Promise<NewWorkspaceOptions | undefined> {
  if (to === undefined) return undefined;
  const path = session.hostPath(to);
  return { path, name: workspaceName ?? (await nameFor(store, path)), driver, compat, state, relocate };
}

/** Gives the new workspace its git repositories, as a fork gets them. Returns the lines to print. */
export async function finishDestination(
  session: Session,
  info: WorkspaceInfo,
  active: Snapshot,
): Promise<string[]> {
  const workspace = await (await session.store()).workspaces.get(info.id);
  const made = await repositoriesFromSnapshot(session, workspace, active, "workspace");
  await warnOfCreated(session, workspace, info);
  return [`Created the workspace ${quoted(info.name)} at ${shown(info.path)}, from ${mention(active)}.`, ...made];
}

/** A history comes with the workspace that its ref names, so such a ref must not be replaced by the id. */
export async function historyRef(session: Session, typed: string, { id }: Snapshot): Promise<string> {
  const ref = typed.startsWith("@") ? (await session.workspace()).id + typed : typed;
  const found = ref.includes("@") && (await (await session.store()).snapshots.get(ref).catch(() => undefined));
  return found && found.id === id ? ref : id;
}
