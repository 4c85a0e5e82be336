/** A thread's part of the store. Whatever a model names is sought here, and never in the store at large. */
import { type Snapshot, type Store, VarveError, type View, type Workspace } from "../index.js";
import { Refusal, refusal } from "./refusals.js";

/** As in the library. */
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
    // `get` takes ids too, and a thread that is called by another's id must not become that one.
    if (workspace.name !== threadId) throw refusal("WORKSPACE_NOT_FOUND");
    return new Thread(store, workspace);
  }

  /** Its origin, then the snapshots that it took, oldest first. Labels can be edited, so they play no part. */
  async checkpoints(): Promise<Snapshot[]> {
    const { id, origin } = await this.workspace.info();
    const taken = await this.store.snapshots.list({ workspace: id });
    const first = origin === null ? undefined : await this.store.snapshots.get(origin).catch(unlessGone);
    return first?.id === origin ? [first, ...taken] : taken;
  }

  /** Lends a view of a checkpoint, the latest by default. The view keeps it from removal meanwhile. */
  async holding<Result>(ref: string | undefined, work: (view: View) => Promise<Result>): Promise<Result> {
    const { id } = choose(await this.checkpoints(), ref);
    const view = await this.store.snapshots.view(id).catch(unlessGone);
    try {
      if (view?.snapshot !== id) throw refusal("SNAPSHOT_NOT_FOUND");
      return await work(view);
    } finally {
      await view?.close();
    }
  }
}

/** The store takes the id of a snapshot that has just been removed for a name, which anyone's snapshots may have. */
function unlessGone(error: unknown): undefined {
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

/** The checkpoint that a ref means, or without one the latest. */
export function choose(checkpoints: Snapshot[], ref: string | undefined): Snapshot {
  const found = ref === undefined ? checkpoints.slice(-1) : matching(checkpoints, ref);
  if (found.length === 1) return found[0] as Snapshot;
  if (ref === undefined)
    throw new Refusal("SNAPSHOT_NOT_FOUND", "This thread has no checkpoint yet. Save one first.");
  if (found.length === 0) throw refusal("SNAPSHOT_NOT_FOUND");
  const matches = found
    .slice(-MAX_MATCHES)
    .reverse()
    .map(({ id }) => id);
  const advice = `${found.length} checkpoints match. Use an id; newest first: ${matches.join(", ")}.`;
  throw new Refusal("AMBIGUOUS_REF", advice, { matches: matches.map((id) => ({ id })) });
}
