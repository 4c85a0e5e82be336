/**
 * A cached layer: a directory that shows one stored tree when it is mounted over the layers below it. Nothing in it
 * changes once it has its name.
 *
 *   layers/KEY/files             what differs from the layers below, with a whiteout for what is gone
 *   layers/KEY/layer.json        its description
 *   layers/KEY/links.json        of the whole tree, if it has any: the members of each hard-link group
 *   layers/KEY/shortfalls.json   of the whole tree, if it has any: what could not be applied
 */
import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { errnoOf } from "../../../../errors.js";
import { toHex } from "../../../../layers/encoding/bytes.js";
import type { Path } from "../../../../layers/encoding/paths.js";
import { EMPTY_TREE, type Tree } from "../../../../layers/entry.js";
import { formatRoots, parseRoots } from "../../../../layers/entry-codec.js";
import type { UnappliedRow } from "../../../../store/catalog/directories.js";
import type { Mounting } from "../../../../store/catalog/workspaces.js";
import type { Context } from "../../../../store/context.js";
import type { Layout } from "../../../../store/layout.js";
import { ownerMap, type XattrNamespace } from "../support.js";

const VERSION = 1;
export const DESCRIPTION = "layer.json";
export const LINKS = "links.json";
export const UNAPPLIED = "shortfalls.json";

/** What a layer is to show. */
export type Lower = Pick<Mounting, "roots" | "trusted" | "marks">;

export interface CachedLayer extends Lower {
  key: string;
  /** The keys of the layers under it, topmost first. */
  below: string[];
  /** About what `files` takes on disk. */
  bytes: number;
  hasLinks: boolean;
  hasShortfalls: boolean;
  /** The tree's devices that could not be made. */
  absent: Path[];
  /** Whether privileges were left off, in it or below, because the tree is not trusted. */
  withheld: boolean;
}

/** The members of each hard-link group, by its marker. */
export type Links = Map<Path, Set<Path>>;

export function lowerOf(files: Tree, trusted: boolean, marks: XattrNamespace): Lower {
  return { roots: formatRoots({ files, state: EMPTY_TREE }), trusted, marks };
}

export function treeIn({ roots }: Lower): Tree {
  return parseRoots(roots).files;
}

export function keyOf({ codec }: Context, { roots, trusted, marks }: Lower): string {
  return toHex(codec.hash(Buffer.from(JSON.stringify([VERSION, roots, trusted, marks, ownerMap()])))).slice(0, 32);
}

export function cacheOf({ root }: Layout): string {
  return join(root, "layers");
}

export function layerPath(layout: Layout, key: string, ...within: string[]): string {
  return join(cacheOf(layout), key, ...within);
}

/** Undefined unless the layer and all below it are there. */
export function readLayer(layout: Layout, key: string): CachedLayer | undefined {
  try {
    const layer: CachedLayer = JSON.parse(readFileSync(layerPath(layout, key, DESCRIPTION), "utf8"));
    const [next, ...rest] = layer.below;
    // One that was deleted by hand may have been built again, over others.
    const isGrounded = next === undefined || readLayer(layout, next)?.below.join() === rest.join();
    return isGrounded && layer.key === key && existsSync(layerPath(layout, key, "files")) ? layer : undefined;
  } catch (error) {
    if (errnoOf(error) === "ENOENT" || error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** Topmost first. */
export function lowerDirectories(layout: Layout, { key, below }: CachedLayer): string[] {
  return [key, ...below].map((each) => layerPath(layout, each, "files"));
}

async function readList<Item>(layout: Layout, { key }: CachedLayer, file: string): Promise<Item[]> {
  return JSON.parse(await readFile(layerPath(layout, key, file), "utf8"));
}

export async function linksOf(layout: Layout, layer: CachedLayer | undefined): Promise<Links> {
  const groups = layer?.hasLinks ? await readList<[Path, Path[]]>(layout, layer, LINKS) : [];
  return new Map(groups.map(([marker, members]) => [marker, new Set(members)]));
}

export function formatLinks(links: Links): string {
  return JSON.stringify([...links].map(([marker, members]) => [marker, [...members]]));
}

type StoredShortfall = [path: Path, wanted: string, got: string | null, withheld: boolean];

export async function unappliedOf(layout: Layout, layer: CachedLayer | undefined): Promise<UnappliedRow[]> {
  const rows = layer?.hasShortfalls ? await readList<StoredShortfall>(layout, layer, UNAPPLIED) : [];
  // Copies, since a small Buffer is part of a pool, all of which would go along to a worker.
  const decode = (text: string): Uint8Array => new Uint8Array(Buffer.from(text, "base64"));
  return rows.map(([path, wanted, got, withheld]) => ({
    path,
    wanted: decode(wanted),
    got: got === null ? null : decode(got),
    withheld,
  }));
}

export function formatUnapplied(rows: readonly UnappliedRow[]): string {
  const encode = (bytes: Uint8Array): string => Buffer.from(bytes).toString("base64");
  return JSON.stringify(
    rows.map(
      ({ path, wanted, got, withheld }): StoredShortfall => [path, encode(wanted), got && encode(got), withheld],
    ),
  );
}
