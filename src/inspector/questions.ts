/** Answers each question. This code runs where the data is: in the page's worker, or in the server. */
import type { EntryInfo } from "../index.js";
import type { Backend, Call, Files } from "./backend.js";
import { matcherOf } from "./glob.js";
import type { ItemOf, Origin, Question, RequestOf, Revision, SnapshotPath, Tile } from "./protocol.js";

/**
 * Fractions of the whole treemap. A smaller entry gets no tile of its own, and a smaller directory is not expanded.
 */
const MIN_TILE = 1 / 1500;
const MIN_OPENED = 1 / 80;
const TILE_LEVELS = 3;
/** This many top-level entries are listed, however small they are. */
const MIN_LISTED = 100;

type Answerer<Request, Item> = (backend: Backend, request: Request, call: Call) => AsyncIterable<Item>;

/** The files of the snapshot that a question is about. */
interface SnapshotFiles extends Files {
  /** Like `readdir`, but a directory that cannot be read becomes a gap, so that the rest can still be seen. */
  tryReaddir(path: string): Promise<EntryInfo[]>;
}

function withFiles<Request extends SnapshotPath, Item>(
  answer: (files: SnapshotFiles, request: Request, call: Call) => AsyncIterable<Item>,
): Answerer<Request, Item> {
  return async function* (backend, request, call) {
    const files = await backend.files(request.snapshot, request.area, call);
    const tryReaddir = (path: string): Promise<EntryInfo[]> =>
      files.readdir(path).catch((error) => {
        call.signal.throwIfAborted();
        call.onGap({ path, message: backend.explain(error).message });
        return [];
      });
    try {
      yield* answer({ ...files, tryReaddir }, request, call);
    } finally {
      await files.close();
    }
  };
}

/** One pass over the ancestors covers a whole directory, whereas `resolve` would need one pass for each name. */
async function* origins(
  backend: Backend,
  { snapshot, area, path }: SnapshotPath,
  call: Call,
): AsyncGenerator<Origin> {
  const prefix = path === "" ? "" : `${path}/`;
  const which = { area, paths: [path], maxDepth: prefix.split("/").length };
  const seen = new Set<string>();
  let isLost = false;
  const watching: Call = { ...call, onGap: (gap) => (isLost ||= gap.path.length <= path.length) };
  for (let from = snapshot; !isLost; ) {
    call.signal.throwIfAborted();
    const { parent } = await backend.get(from);
    if (parent === null) return yield { name: null, from };
    for await (const { after } of backend.diff(parent, from, which, watching)) {
      if (!after || after.path !== prefix + after.name || seen.has(after.name)) continue;
      seen.add(after.name);
      yield { name: after.name, from };
    }
    from = parent;
  }
}

/** Newest first, each as soon as it is found. */
async function* history(backend: Backend, target: SnapshotPath, call: Call): AsyncGenerator<Revision> {
  const { area, path } = target;
  const which = { area, paths: [path], maxDepth: path.split("/").length };
  for (let snapshot: string | null = target.snapshot; snapshot !== null; ) {
    const found = await backend.lastChange({ snapshot, area, path }, call);
    if (!found) return;
    let revision: Revision = { snapshot: found.id, kind: "modified", size: null };
    // A directory's change is listed before its contents, and is not listed if only its contents changed.
    for await (const change of backend.diff(found.parent, found.id, which, call)) {
      if (change.path === path) revision = { ...revision, kind: change.kind, size: change.after?.size ?? null };
      break;
    }
    yield revision;
    snapshot = found.parent;
  }
}

/** Breadth first, since users more often look for entries near the root. */
async function* search(files: SnapshotFiles, request: RequestOf<"search">, call: Call): AsyncGenerator<EntryInfo> {
  const matches = matcherOf(request.pattern);
  const directories = [request.path];
  let done = 0;
  for (const directory of directories) {
    call.signal.throwIfAborted();
    for (const entry of await files.tryReaddir(directory)) {
      if (entry.type === "directory") directories.push(entry.path);
      if (matches(entry)) yield entry;
      done++;
    }
    call.onProgress({ done, total: null });
  }
}

const sizeOf = (entries: readonly EntryInfo[]): number => entries.reduce((sum, { size }) => sum + size, 0);

/** Directories store their total size, so only the expanded ones are read. */
async function* tiles(files: SnapshotFiles, { path }: SnapshotPath): AsyncGenerator<Tile> {
  const takingSpace = (entries: EntryInfo[]): EntryInfo[] =>
    entries.filter(({ type, size }) => type !== "symlink" && size > 0).sort((a, b) => b.size - a.size);
  const top = takingSpace(await files.readdir(path));
  const whole = sizeOf(top);
  async function tilesOf(entries: EntryInfo[], level: number): Promise<Tile[]> {
    const own = entries.filter(({ size }, rank) => size >= whole * MIN_TILE || (level === 1 && rank < MIN_LISTED));
    const made: Tile[] = [];
    for (const entry of own) {
      const isOpened = entry.type === "directory" && level < TILE_LEVELS && entry.size >= whole * MIN_OPENED;
      const children = isOpened ? await tilesOf(takingSpace(await files.tryReaddir(entry.path)), level + 1) : [];
      made.push({ entry, size: entry.size, count: 1, ...(children.some((tile) => tile.entry) && { children }) });
    }
    const rest = entries.slice(own.length);
    return rest.length > 0 ? [...made, { entry: null, size: sizeOf(rest), count: rest.length }] : made;
  }
  yield* await tilesOf(top, 1);
}

const read = withFiles((files, { path, start, end }: RequestOf<"read">) => files.read(path, { start, end }));

/** Stops at the first difference. */
async function* compare(
  backend: Backend,
  { a, b }: RequestOf<"compare">,
  call: Call,
): AsyncGenerator<{ isSame: boolean }> {
  const others = read(backend, b, call)[Symbol.asyncIterator]();
  let other: Uint8Array = new Uint8Array(0);
  try {
    for await (const block of read(backend, a, call)) {
      call.signal.throwIfAborted();
      for (let at = 0; at < block.length; ) {
        if (other.length === 0) other = (await others.next()).value ?? other;
        const length = Math.min(other.length, block.length - at);
        let same = 0;
        while (same < length && block[at + same] === other[same]) same++;
        if (length === 0 || same < length) return yield { isSame: false };
        [at, other] = [at + length, other.subarray(length)];
      }
    }
    yield { isSame: other.length === 0 && (await others.next()).done === true };
  } finally {
    await others.return?.();
  }
}

export const ANSWERERS: { [Name in Question]: Answerer<RequestOf<Name>, ItemOf<Name>> } = {
  async *about(backend, { key }, call) {
    yield backend.about(call, key);
  },
  async *tree(backend) {
    yield* await backend.tree();
  },
  readdir: withFiles(async function* (files, { path }) {
    yield* await files.readdir(path);
  }),
  read,
  compare,
  diff: (backend, { a, b, area }, call) => backend.diff(a, b, { area }, call),
  origins,
  history,
  search: withFiles(search),
  tiles: withFiles(tiles),
  zip: (backend, target, call) => backend.zip(target, call),
  async *verify(backend, _request, call) {
    yield* await backend.verify(call);
  },
};
