/**
 * A history on a remote is a root object and pages of snapshot manifests, which lie in packs like any other
 * object. A page ends where its snapshots' ids say, so a longer history shares all but the last page of a shorter.
 */
import * as check from "../../api/check.js";
import { corrupt, VarveError } from "../../errors.js";
import { fromHex, toHex } from "../../layers/encoding/bytes.js";
import type { Codec, Hash } from "../../layers/packs/object.js";
import type { ReadMany } from "../../layers/walk.js";
import { MAX_ANCESTORS } from "../../tree/ancestry.js";
import { checkDigest, manifestShape, type SnapshotManifest } from "../manifest.js";
import { hexHash, listOf, parseJson, shape } from "../shapes.js";
import { type WorkspaceManifest, workspaceShape } from "../workspace-manifest.js";

const AVERAGE_PAGE_SNAPSHOTS = 32;
const PAGE_BYTES = 256 * 1024;
const MAX_HISTORY_BYTES = 256 * 1024 * 1024;

export interface HistoryContent {
  /** Oldest first. Each descends from the one before, and its `ancestors` are only those between the two. */
  chain: SnapshotManifest[];
  /** The workspace's default, if it is not in the chain. */
  default: SnapshotManifest | null;
  workspace: WorkspaceManifest | null;
}

type Root = Omit<HistoryContent, "chain"> & { pages: string[] };

/** Pages that have been decoded or encoded, which the histories of one workspace mostly share. */
export type PageCache = Map<Hash, SnapshotManifest[]>;

const rootShape = shape({
  pages: listOf(hexHash),
  default: check.orNull(manifestShape),
  workspace: check.orNull(workspaceShape),
});

function checkLength(bytes: number): void {
  if (bytes <= MAX_HISTORY_BYTES) return;
  const message = "The metadata of a history on a remote is limited to 256 MiB. Prune its snapshots.";
  throw new VarveError("LIMIT_EXCEEDED", message, { limit: "manifest", max: MAX_HISTORY_BYTES });
}

/** Returns the root's hash in hex, and the objects. */
export function encodeHistory(
  { chain, ...rest }: HistoryContent,
  codec: Codec,
  cache: PageCache,
): { hash: string; objects: Map<Hash, Uint8Array> } {
  const objects = new Map<Hash, Uint8Array>();
  let total = 0;
  const put = (json: string): Hash => {
    const bytes = Buffer.from(json);
    const hash = codec.hash(bytes);
    objects.set(hash, bytes);
    total += bytes.length;
    checkLength(total);
    return hash;
  };
  let [texts, length] = [[] as string[], 0];
  for (const [at, snapshot] of chain.entries()) {
    texts.push(JSON.stringify(snapshot));
    length += (texts.at(-1) as string).length;
    const isBoundary = Number.parseInt(snapshot.id.slice(-2), 16) % AVERAGE_PAGE_SNAPSHOTS === 0;
    if (!isBoundary && length < PAGE_BYTES && at < chain.length - 1) continue;
    cache.set(put(`[${texts.join()}]`), chain.slice(at + 1 - texts.length, at + 1));
    [texts, length] = [[], 0];
  }
  const root: Root = { pages: [...objects.keys()].map(toHex), default: rest.default, workspace: rest.workspace };
  return { hash: toHex(put(JSON.stringify(root))), objects };
}

export class History {
  readonly hash: string;
  /** The root and the pages. */
  readonly objects: Hash[];
  readonly content: HistoryContent;
  /** Parents come first. Each one's `ancestors` end with the nearest that is in the history. */
  readonly snapshots = new Map<string, SnapshotManifest>();

  private constructor(hash: string, objects: Hash[], content: HistoryContent) {
    this.hash = hash;
    this.objects = objects;
    this.content = content;
    const all = content.default ? [...content.chain, content.default] : content.chain;
    const ids = new Set(all.map(({ id }) => id));
    if (ids.size < all.length || content.default?.ancestors.includes(content.default.id))
      throw corrupt("a history holds a snapshot twice");
    let previous: string[] = [];
    for (const snapshot of content.chain) {
      const between = snapshot.ancestors.filter((id) => !ids.has(id));
      this.snapshots.set(snapshot.id, { ...snapshot, ancestors: [...between, ...previous] });
      previous = [snapshot.id];
    }
    if (content.default) this.snapshots.set(content.default.id, content.default);
  }

  /** Reads the history whose root has this hash, and which must end with `tip`. */
  static async read(
    read: ReadMany,
    hash: string,
    tip: SnapshotManifest,
    codec: Codec,
    cache: PageCache,
  ): Promise<History> {
    const top = fromHex(hash) as Hash;
    let root!: Root;
    await read([top], async (_hash, bytes) => {
      root = parseJson(bytes, rootShape, "a history");
    });
    const pages = root.pages.map((page) => fromHex(page) as Hash);
    if (new Set(pages).size < pages.length) throw corrupt("a history holds a snapshot twice");
    let total = 0;
    await read(
      pages.filter((page) => !cache.has(page)),
      async (page, bytes) => {
        total += bytes.length;
        checkLength(total);
        const snapshots = parseJson<SnapshotManifest[]>(bytes, listOf(manifestShape), "a history");
        for (const snapshot of snapshots) checkDigest(snapshot, codec);
        cache.set(page, snapshots);
      },
    );
    if (root.default) checkDigest(root.default, codec);
    const chain = pages.flatMap((page) => cache.get(page) as SnapshotManifest[]);
    if (chain.at(-1)?.id !== tip.id || chain.at(-1)?.digest !== tip.digest)
      throw corrupt("a history is that of another snapshot");
    return new History(hash, [top, ...pages], { chain, default: root.default, workspace: root.workspace });
  }

  parentOf(id: string): SnapshotManifest | undefined {
    return this.snapshots.get(this.snapshots.get(id)?.ancestors.find((each) => this.snapshots.has(each)) ?? "");
  }

  /** One of its snapshots, with as many ancestors as a record of its own would list. */
  withAncestors(snapshot: SnapshotManifest): SnapshotManifest {
    const ancestors = new Set<string>();
    let at: SnapshotManifest | undefined = snapshot;
    for (; at && ancestors.size < MAX_ANCESTORS; at = this.parentOf(at.id))
      for (const id of at.ancestors) ancestors.add(id);
    return { ...snapshot, ancestors: [...ancestors].slice(0, MAX_ANCESTORS) };
  }
}
