/** Exports one snapshot, which the caller holds, in a format that other programs read. */

import type { ExportOptions, ExportResult } from "../../api/images.js";
import { invalid, quote, throwIfAborted } from "../../errors.js";
import { lookup } from "../../layers/directory.js";
import { parsePath, toText } from "../../layers/encoding/paths.js";
import type { Tree } from "../../layers/entry.js";
import { rootsOf } from "../../layers/entry-codec.js";
import { pathNotFound } from "../../layers/view.js";
import { meter } from "../../platform/progress.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import type { Storage } from "../../store/storage.js";
import { holdAll } from "../../tree/holds.js";
import { type Destination, writeOutput } from "../output.js";
import { type ExportSource, itemsOf } from "./items.js";
import { type LayoutWriter, layoutAsDirectory, layoutAsTar } from "./oci/export.js";
import { writeLayout } from "./oci/write.js";
import { compress } from "./tar/compression.js";
import { writeTar } from "./tar/write.js";
import { writeZip } from "./zip/write.js";
import { ZLIB_CODEC } from "./zip/zlib-codec.js";

type Exporter = (
  storage: Storage,
  row: SnapshotRow,
  to: Destination,
  options: ExportOptions,
) => Promise<ExportResult>;

function exportSourceOf({ objects, context }: Storage, options: ExportOptions, total: number | null): ExportSource {
  const count = meter(options, "export", "bytes", total);
  return {
    objects,
    advance(bytes) {
      throwIfAborted(options.signal);
      if (bytes > 0) count(bytes);
      return context.timeSlice.yieldIfOver();
    },
  };
}

async function subtreeOf(
  storage: Storage,
  row: SnapshotRow,
  { area = "files", subtree = "" }: ExportOptions,
): Promise<Tree> {
  const path = parsePath(subtree);
  const entry = await lookup(storage.objects, rootsOf(row)[area], path);
  if (!entry) throw pathNotFound(path);
  if (entry.type === "directory") return entry.tree;
  const details = { reason: "not-a-directory", path: toText(path) } as const;
  throw invalid(`${quote(subtree)} is a ${entry.type}. Name a directory as the subtree.`, details);
}

export const exportTar: Exporter = async (storage, row, to, options) => {
  const tree = await subtreeOf(storage, row, options);
  const tar = writeTar(itemsOf(exportSourceOf(storage, options, tree.bytes), tree));
  const bytes = await writeOutput(
    storage.context,
    to,
    compress(tar, options.compression ?? "none", storage.context.timeSlice),
    options,
  );
  return { format: "tar", snapshots: [row.id], bytes, omitted: [] };
};

export const exportZip: Exporter = async (storage, row, to, options) => {
  const tree = await subtreeOf(storage, row, options);
  const omitted: string[] = [];
  const zip = writeZip(exportSourceOf(storage, options, tree.bytes), tree, ZLIB_CODEC, (path) =>
    omitted.push(path),
  );
  return {
    format: "zip",
    snapshots: [row.id],
    bytes: await writeOutput(storage.context, to, zip, options),
    omitted,
  };
};

/** A snapshot and its ancestors, as they are now. */
function chainOf({ catalog }: Storage, top: SnapshotRow): SnapshotRow[] {
  return catalog.sql.read(() => {
    const chain: SnapshotRow[] = [];
    for (let row = catalog.snapshots.get(top.id); row; row = catalog.snapshots.get(row.parent ?? ""))
      chain.push(row);
    return chain;
  });
}

export const exportOci: Exporter = (storage, row, to, options) => {
  const { squash, directory, signal } = options;
  const source = { ...exportSourceOf(storage, options, null), timeSlice: storage.context.timeSlice };
  async function send(chain: SnapshotRow[]): Promise<ExportResult> {
    const layout: LayoutWriter = (put) => writeLayout(source, chain, options, put);
    const bytes = await (directory
      ? layoutAsDirectory(layout, to as string, signal)
      : writeOutput(storage.context, to, layoutAsTar(layout), options));
    return { format: "oci", snapshots: chain.map(({ id }) => id), bytes, omitted: [] };
  }
  return squash ? send([row]) : holdAll(storage, () => chainOf(storage, row), send);
};
