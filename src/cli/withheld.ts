/** Tells the user of an import or a pull if it holds something that only --trusted restores. */
import type { EntryInfo, Snapshot, SnapshotReader } from "../index.js";
import type { Session } from "./session.js";
import { located } from "./warnings.js";

const SETUID_AND_SETGID = 0o6000;

/** On a directory these bits grant nothing, and are always restored. */
function isPrivileged({ type, mode, device, xattrs }: EntryInfo): boolean {
  if (device || (type !== "directory" && mode & SETUID_AND_SETGID)) return true;
  return Object.keys(xattrs).some((name) => /^(security|trusted)\./.test(name));
}

async function findPrivileged(
  { call }: Session,
  reader: SnapshotReader,
  snapshots: Snapshot[],
): Promise<string | undefined> {
  const ids = new Set(snapshots.map(({ id }) => id));
  for (const { id, parent } of snapshots) {
    // What a snapshot shares with a parent in the list is searched there.
    const base = parent !== null && ids.has(parent) ? parent : null;
    for (const area of ["files", "state"] as const) {
      for await (const { path, after } of reader.diff(base, id, { signal: call.signal, area }))
        if (after && isPrivileged(after)) return located({ path, area });
    }
  }
  return undefined;
}

export async function warnOfWithheld(session: Session, ids: string[]): Promise<void> {
  const { snapshots } = await session.store();
  const search = async (): Promise<string | undefined> => {
    const untrusted = (await Promise.all(ids.map((id) => snapshots.get(id)))).filter(({ trusted }) => !trusted);
    return findPrivileged(session, snapshots, untrusted);
  };
  // The snapshots are stored by now, so Ctrl-C or a removal meanwhile must not fail the command.
  const path = await search().catch(() => undefined);
  if (path === undefined) return;
  session.out.warn(
    `Without --trusted, workspaces will not get its setuid bits, file capabilities or devices. The first is at ${path}.`,
  );
}
