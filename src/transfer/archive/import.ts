import type { ImportOptions, ImportResult } from "../../api/images.js";
import { corrupt } from "../../errors.js";
import { isZeros } from "../../platform/streams.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import type { Storage } from "../../store/storage.js";
import { holdAll } from "../../tree/holds.js";
import { resolveRef } from "../../tree/refs.js";
import { notAnImage } from "../errors.js";
import { Input } from "../input.js";
import { importLayout } from "./oci/import.js";
import { filesInArchive, isLayout } from "./oci/layout.js";
import { SnapshotChain } from "./snapshots.js";
import { decompress } from "./tar/compression.js";
import { BLOCK, hasTarMagic, isHeader } from "./tar/header.js";
import { readTar } from "./tar/read.js";

function checkStart(start: Uint8Array): void {
  if (start.length === 0) throw notAnImage("it is empty");
  if (start.length < BLOCK && hasTarMagic(start)) throw corrupt("it is cut short");
  if (!isHeader(start) && !hasTarMagic(start) && !isZeros(start)) throw notAnImage("its format is unknown");
}

/**
 * Imports a tar, or the OCI layout in it. Only the end of the stream shows which of the two it is, so its files are
 * stored first. A layout's blobs are then read back for a separate import, and the packs that hold the blobs are
 * never committed.
 */
export async function importTar(
  storage: Storage,
  input: Input,
  options: ImportOptions,
  checkOptions: (format: "tar" | "oci") => void,
): Promise<ImportResult> {
  const { parent: ref, signal } = options;
  const findParent = (): SnapshotRow[] => (ref === undefined ? [] : [resolveRef(storage.catalog, ref)]);
  const tar = new Input(await decompress(input, storage.context.timeSlice), signal);

  async function receive(chain: SnapshotChain, parent: SnapshotRow | undefined): Promise<ImportResult> {
    await chain.ingest.run(tar, readTar(tar, false), (member) => chain.files.put(member));
    const files = filesInArchive(chain.files, () => chain.ingest.readBack());
    const format = options.format !== "tar" && (await isLayout(files)) ? "oci" : "tar";
    if (options.format === "oci" && format !== "oci")
      throw notAnImage("it is a tar with no OCI image layout in it");
    checkOptions(format);
    if (format === "oci") return importLayout(storage, files, options);
    await chain.snapshot({ parent });
    return chain.commit(format);
  }

  try {
    checkStart(await tar.peek(BLOCK));
    return await holdAll(storage, findParent, ([parent]) =>
      SnapshotChain.run(storage, options, (chain) => receive(chain, parent)),
    );
  } finally {
    tar.close();
  }
}
