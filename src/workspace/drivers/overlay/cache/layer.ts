/**
 * A cached layer is a directory that shows one stored tree when it is mounted over the layers below it. It is
 * immutable once it has been renamed into place.
 *
 *   layers/KEY/files             the entries that differ from the layers below, with whiteouts for deletions
 *   layers/KEY/layer.json        its description
 *   layers/KEY/links.json        the members of each hard-link group in the whole tree, if there are any
 *   layers/KEY/shortfalls.json   the unapplied metadata of the whole tree, if there is any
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

/** Identifies a layer's content: its tree, whether that is trusted, and the xattr namespace (`marks`). */
export type Lower = Pick<Mounting, "roots" | "trusted" | "marks">;

export interface CachedLayer extends Lower {
  key: string;
  /** The keys of the layers under it, topmost first. */
  below: string[];
  /** The approximate disk usage of `files`. */
  bytes: number;
  hasLinks: boolean;
  /** Whether the tree has unapplied metadata. The name is a stored key. */
  hasShortfalls: boolean;
  /** The tree's device nodes that could not be created. */
  absent: Path[];
  /** Whether privileges were withheld, in this layer or a lower one, because the tree is not trusted. */
  withheld: boolean;
  /** The length of the longest path of a directory in this layer or a lower one. Absent in format 1. */
  longestDirectory?: number;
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

/** Returns undefined unless the layer and all layers below it exist. */
export function readLayer(layout: Layout, key: string): CachedLayer | undefined {
  try {
    const layer: CachedLayer = JSON.parse(readFileSync(layerPath(layout, key, DESCRIPTION), "utf8"));
    const [next, ...rest] = layer.below;
    // A lower layer that was deleted by hand may have been rebuilt on a different stack.
    const hasLowerLayers = next === undefined || readLayer(layout, next)?.below.join() === rest.join();
    return hasLowerLayers && layer.key === key && existsSync(layerPath(layout, key, "files")) ? layer : undefined;
  } catch (error) {
    if (errnoOf(error) === "ENOENT" || error instanceof SyntaxError) return undefined;
    throw error;
  }
}

/** Returns the lowerdir list for a mount, topmost first. */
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

type StoredUnapplied = [path: Path, wanted: string, got: string | null, withheld: boolean];

export async function unappliedOf(layout: Layout, layer: CachedLayer | undefined): Promise<UnappliedRow[]> {
  const rows = layer?.hasShortfalls ? await readList<StoredUnapplied>(layout, layer, UNAPPLIED) : [];
  // Copy the bytes: a small Buffer is a slice of a pool, all of which would be cloned when sent to a worker.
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
      ({ path, wanted, got, withheld }): StoredUnapplied => [path, encode(wanted), got && encode(got), withheld],
    ),
  );
}
