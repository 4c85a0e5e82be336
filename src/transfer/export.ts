import * as check from "../api/check.js";
import type { Ref } from "../api/common.js";
import type { ExportOptions, ExportResult, ImageFormat } from "../api/images.js";
import { invalid } from "../errors.js";
import type { Catalog } from "../store/catalog/catalog.js";
import type { SnapshotRow } from "../store/catalog/snapshots.js";
import type { Storage } from "../store/storage.js";
import { holdAll } from "../tree/holds.js";
import { inAncestryOrder } from "../tree/link.js";
import { resolveRef } from "../tree/refs.js";
import { exportOci, exportTar, exportZip } from "./archive/export.js";
import { findHistory, type StoredHistory, snapshotsOf, workspaceManifestOf } from "./history.js";
import { encryptImage, imageKeys } from "./image/encrypt.js";
import { writeImage } from "./image/write.js";
import { type Destination, writeOutput } from "./output.js";

/** The grammar of an image's name in an OCI layout. */
const REF_NAME = /^[A-Za-z0-9]+(([-._:@+/]|--)[A-Za-z0-9]+)*$/;

const OPTIONS = {
  ...check.LONG_CALL,
  format: check.oneOf("varve", "tar", "zip", "oci"),
  force: check.flag,
  since: check.ref,
  history: check.flag,
  key: imageKeys,
  config: check.flag,
  subtree: check.text,
  area: check.area,
  compression: check.oneOf("none", "gzip", "zstd"),
  squash: check.flag,
  directory: check.flag,
  tag: check.rule(
    "letters and digits, with single punctuation marks (-._:@+/) between them",
    (value) => typeof value === "string" && value.length <= 1024 && REF_NAME.test(value),
  ),
};

const OPTIONS_BY_FORMAT: Record<ImageFormat, (keyof ExportOptions)[]> = {
  varve: ["since", "history", "key", "config"],
  tar: ["subtree", "area", "compression"],
  zip: ["subtree", "area"],
  oci: ["config", "compression", "squash", "directory", "tag"],
};

function checkRequest(refs: readonly Ref[], to: Destination, options: ExportOptions): ImageFormat {
  check.options(options, OPTIONS);
  const { format = "varve" } = options;
  check.usedBy(options, OPTIONS_BY_FORMAT, format);
  if (typeof to === "string") check.pathOnHost(to, "to");
  else if (typeof to?.write !== "function") throw invalid("The destination must be a path or a writable stream.");
  if (!Array.isArray(refs) || refs.length === 0) throw invalid("Name at least one snapshot to export.");
  if (format !== "varve" && refs.length > 1) throw invalid(`A ${format} export takes one snapshot.`);
  if (options.directory && typeof to !== "string") throw invalid("A directory cannot be written to a stream.");
  return format;
}

/** A thin image leaves out the ancestors that the base's store has: the base, and those before it. */
function beyond({ snapshots }: Catalog, base: SnapshotRow | undefined, history: StoredHistory): SnapshotRow[] {
  const known = new Set(base ? [base.id, ...snapshots.lineageOf(base.id)] : []);
  return snapshotsOf(history).filter(
    ({ id }) => !known.has(id) || id === history.tip.id || id === history.default?.id,
  );
}

function exportVarve(
  storage: Storage,
  refs: readonly Ref[],
  to: Destination,
  options: ExportOptions,
): Promise<ExportResult> {
  const { catalog, context } = storage;
  const { since } = options;
  const findBase = (): SnapshotRow[] => (since === undefined ? [] : [resolveRef(catalog, since)]);
  return holdAll(storage, findBase, ([base]) => {
    let last: StoredHistory | undefined;
    const find = async (): Promise<SnapshotRow[]> => {
      const found: SnapshotRow[][] = [];
      for (const ref of refs) {
        last = options.history ? await findHistory(storage, ref) : undefined;
        found.push(last ? beyond(catalog, base, last) : [resolveRef(catalog, ref)]);
        await context.timeSlice.yieldIfOver();
      }
      return found.flat();
    };
    return holdAll(storage, find, async (held) => {
      const rows = await inAncestryOrder(context, held);
      const history = last && { tip: last.tip.id, workspace: await workspaceManifestOf(storage, last, options) };
      const plain = writeImage(storage, rows, base, history, options);
      const blocks = options.key === undefined ? plain : await encryptImage(plain, options.key);
      const bytes = await writeOutput(context, to, blocks, options);
      return { format: "varve", snapshots: rows.map(({ id }) => id), bytes, omitted: [] };
    });
  });
}

export function exportSnapshots(
  storage: Storage,
  given: Ref | readonly Ref[],
  to: Destination,
  options: ExportOptions,
): Promise<ExportResult> {
  const refs = typeof given === "string" ? [given] : given;
  const format = checkRequest(refs, to, options);
  if (format === "varve") return exportVarve(storage, refs, to, options);
  const write = { tar: exportTar, zip: exportZip, oci: exportOci }[format];
  const find = (): SnapshotRow[] => refs.map((ref) => resolveRef(storage.catalog, ref));
  return holdAll(storage, find, ([row]) => write(storage, row as SnapshotRow, to, options));
}
