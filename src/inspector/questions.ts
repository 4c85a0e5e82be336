/** How each question is answered. This runs beside the data: in the page's worker, or in the server. */
import type { EntryInfo } from "../index.js";
import type { Call, Files, Library } from "./library.js";
import type { ItemOf, Origin, Place, Question, RequestOf, Revision, Tile } from "./protocol.js";

/** As shares of the whole map: a smaller entry gets no tile of its own, and a smaller directory is not opened. */
const MIN_TILE = 1 / 1500;
const MIN_OPENED = 1 / 80;
const TILE_LEVELS = 3;
/** Of the top level, so many are listed however small they are. */
const MIN_LISTED = 100;

type Answerer<Request, Item> = (library: Library, request: Request, call: Call) => AsyncIterable<Item>;

/** The files of a place, as the answers about it get them. */
interface Site extends Files {
  /** Like `readdir`, but a directory that cannot be read becomes a gap, so that the rest can still be seen. */
  tryReaddir(path: string): Promise<EntryInfo[]>;
}

function atPlace<Request extends Place, Item>(
  answer: (site: Site, request: Request, call: Call) => AsyncIterable<Item>,
): Answerer<Request, Item> {
  return async function* (library, request, call) {
    const files = await library.files(request.snapshot, request.area, call);
    const tryReaddir = (path: string): Promise<EntryInfo[]> =>
      files.readdir(path).catch((error) => {
        call.signal.throwIfAborted();
        call.onGap({ path, message: library.explain(error).message });
        return [];
      });
    try {
      yield* answer({ ...files, tryReaddir }, request, call);
    } finally {
      await files.close();
    }
  };
}

/** One pass down the chain serves a whole directory, where `resolve` would make one for each name. */
async function* origins(library: Library, { snapshot, area, path }: Place, call: Call): AsyncGenerator<Origin> {
  const prefix = path === "" ? "" : `${path}/`;
  const which = { area, paths: [path], maxDepth: prefix.split("/").length };
  const seen = new Set<string>();
  let isLost = false;
  const watching: Call = { ...call, onGap: (gap) => (isLost ||= gap.path.length <= path.length) };
  for (let from = snapshot; !isLost; ) {
    call.signal.throwIfAborted();
    const { parent } = await library.get(from);
    if (parent === null) return yield { name: null, from };
    for await (const { after } of library.diff(parent, from, which, watching)) {
      if (!after || after.path !== prefix + after.name || seen.has(after.name)) continue;
      seen.add(after.name);
      yield { name: after.name, from };
    }
    from = parent;
  }
}

/** Newest first, each as soon as it is found. */
async function* history(library: Library, place: Place, call: Call): AsyncGenerator<Revision> {
  const { area, path } = place;
  const which = { area, paths: [path], maxDepth: path.split("/").length };
  for (let snapshot: string | null = place.snapshot; snapshot !== null; ) {
    const found = await library.lastChange({ snapshot, area, path }, call);
    if (!found) return;
    let revision: Revision = { snapshot: found.id, kind: "modified", size: null };
    // A path comes before what is in it. A directory in which only something changed does not come at all.
    for await (const change of library.diff(found.parent, found.id, which, call)) {
      if (change.path === path) revision = { ...revision, kind: change.kind, size: change.after?.size ?? null };
      break;
    }
    yield revision;
    snapshot = found.parent;
  }
}

/** A pattern is part of a name, in any case. With `*` it is a whole name, and with `/` it is held against the path. */
function matcherOf(pattern: string): (entry: EntryInfo) => boolean {
  const isPath = pattern.includes("/");
  const wanted = pattern.includes("*") ? `${isPath ? "*" : ""}${pattern}` : `*${pattern}*`;
  const [head = "", ...middle] = wanted.toLowerCase().split("*");
  const tail = middle.pop() as string;
  return ({ name, path }) => {
    const text = (isPath ? `/${path}` : name).toLowerCase();
    let at = head.length;
    for (const piece of middle) {
      const found = text.indexOf(piece, at);
      if (found < 0) return false;
      at = found + piece.length;
    }
    return text.startsWith(head) && text.endsWith(tail) && at <= text.length - tail.length;
  };
}

/** Breadth first, since what lies near the top is more often what is sought. */
async function* search(site: Site, request: RequestOf<"search">, call: Call): AsyncGenerator<EntryInfo> {
  const matches = matcherOf(request.pattern);
  const directories = [request.path];
  let done = 0;
  for (const directory of directories) {
    call.signal.throwIfAborted();
    for (const entry of await site.tryReaddir(directory)) {
      if (entry.type === "directory") directories.push(entry.path);
      if (matches(entry)) yield entry;
      done++;
    }
    call.onProgress({ done, total: null });
  }
}

const sizeOf = (entries: readonly EntryInfo[]): number => entries.reduce((sum, { size }) => sum + size, 0);

/** Directories carry their totals, so only those that are drawn open are read. */
async function* tiles(site: Site, { path }: Place): AsyncGenerator<Tile> {
  const takingSpace = (entries: EntryInfo[]): EntryInfo[] =>
    entries.filter(({ type, size }) => type !== "symlink" && size > 0).sort((a, b) => b.size - a.size);
  const top = takingSpace(await site.readdir(path));
  const whole = sizeOf(top);
  async function tilesOf(entries: EntryInfo[], level: number): Promise<Tile[]> {
    const own = entries.filter(({ size }, rank) => size >= whole * MIN_TILE || (level === 1 && rank < MIN_LISTED));
    const made: Tile[] = [];
    for (const entry of own) {
      const isOpened = entry.type === "directory" && level < TILE_LEVELS && entry.size >= whole * MIN_OPENED;
      const children = isOpened ? await tilesOf(takingSpace(await site.tryReaddir(entry.path)), level + 1) : [];
      made.push({ entry, size: entry.size, count: 1, ...(children.some((tile) => tile.entry) && { children }) });
    }
    const rest = entries.slice(own.length);
    return rest.length > 0 ? [...made, { entry: null, size: sizeOf(rest), count: rest.length }] : made;
  }
  yield* await tilesOf(top, 1);
}

export const ANSWERERS: { [Name in Question]: Answerer<RequestOf<Name>, ItemOf<Name>> } = {
  async *about(library, _request, call) {
    yield library.about(call);
  },
  async *tree(library) {
    yield* await library.tree();
  },
  readdir: atPlace(async function* (site, { path }) {
    yield* await site.readdir(path);
  }),
  read: atPlace((site, { path, start, end }) => site.read(path, { start, end })),
  diff: (library, { a, b, area }, call) => library.diff(a, b, { area }, call),
  origins,
  history,
  search: atPlace(search),
  tiles: atPlace(tiles),
  zip: (library, place, call) => library.zip(place, call),
  async *verify(library, _request, call) {
    yield* await library.verify(call);
  },
};
