/**
 * The part of the store that one thread may see. A model's refs are resolved here, never against the whole store.
 */
import { type Snapshot, type Store, VarveError, type View, type Workspace } from "../index.js";
import { ToolError, toolError } from "./errors.js";

/** The shortest id prefix that is accepted, the same as in the library. */
const MIN_PREFIX = 4;
const MAX_MATCHES = 10;

export class Thread {
  readonly store: Store;
  readonly workspace: Workspace;

  private constructor(store: Store, workspace: Workspace) {
    this.store = store;
    this.workspace = workspace;
  }

  static async open(store: Store, threadId: string): Promise<Thread> {
    const workspace = await store.workspaces.get(threadId);
    // `get` also accepts ids. A thread whose name equals another workspace's id must not open that workspace.
    if (workspace.name !== threadId) throw toolError("WORKSPACE_NOT_FOUND");
    return new Thread(store, workspace);
  }

  /**
   * The thread's origin, then the snapshots that it took, oldest first. Labels are ignored, since they can be
   * edited.
   */
  async checkpoints(): Promise<Snapshot[]> {
    const { id, origin } = await this.workspace.info();
    const taken = await this.store.snapshots.list({ workspace: id });
    const first = origin === null ? undefined : await this.store.snapshots.get(origin).catch(ignoreMissing);
    return first?.id === origin ? [first, ...taken] : taken;
  }

  /** Calls `work` with a view of a checkpoint, by default the latest. The open view prevents its removal. */
  async withView<Result>(ref: string | undefined, work: (view: View) => Promise<Result>): Promise<Result> {
    const { id } = choose(await this.checkpoints(), ref);
    const view = await this.store.snapshots.view(id).catch(ignoreMissing);
    try {
      if (view?.snapshot !== id) throw toolError("SNAPSHOT_NOT_FOUND");
      return await work(view);
    } finally {
      await view?.close();
    }
  }
}

/**
 * Once a snapshot is removed, the store resolves its id as a name, which may match any number of other snapshots.
 */
function ignoreMissing(error: unknown): undefined {
  if (error instanceof VarveError && ["SNAPSHOT_NOT_FOUND", "AMBIGUOUS_REF"].includes(error.code)) return undefined;
  throw error;
}

function matching(checkpoints: Snapshot[], ref: string): Snapshot[] {
  const searches: ((snapshot: Snapshot) => boolean)[] = [
    ({ id }) => id === ref,
    ({ name }) => name === ref,
    ({ id }) => ref.length >= MIN_PREFIX && id.startsWith(ref),
  ];
  return searches.map((search) => checkpoints.filter(search)).find((found) => found.length > 0) ?? [];
}

/** Resolves a ref to one checkpoint. Without a ref, it returns the latest. */
export function choose(checkpoints: Snapshot[], ref: string | undefined): Snapshot {
  const found = ref === undefined ? checkpoints.slice(-1) : matching(checkpoints, ref);
  if (found.length === 1) return found[0] as Snapshot;
  if (ref === undefined)
    throw new ToolError("SNAPSHOT_NOT_FOUND", "This thread has no checkpoint yet. Save one first.");
  if (found.length === 0) throw toolError("SNAPSHOT_NOT_FOUND");
  const matches = found
    .slice(-MAX_MATCHES)
    .reverse()
    .map(({ id }) => id);
  const advice = `${found.length} checkpoints match. Use an id; newest first: ${matches.join(", ")}.`;
  throw new ToolError("AMBIGUOUS_REF", advice, { matches: matches.map((id) => ({ id })) });
}
