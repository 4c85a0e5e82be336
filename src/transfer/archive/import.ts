/** Imports a zip, a tar, or the container image in a tar. */
import type { ImageFormat, ImportOptions, ImportResult } from "../../api/images.js";
import { corrupt } from "../../errors.js";
import { toByteString } from "../../layers/encoding/bytes.js";
import { isZeros } from "../../platform/streams.js";
import type { SnapshotRow } from "../../store/catalog/snapshots.js";
import type { Storage } from "../../store/storage.js";
import { holdAll } from "../../tree/holds.js";
import { resolveRef } from "../../tree/refs.js";
import { notAnImage } from "../errors.js";
import { Input } from "../input.js";
import { dockerImagesIn, selectDockerImage } from "./oci/docker.js";
import { importOciImage } from "./oci/import.js";
import { filesInArchive, isLayout } from "./oci/layout.js";
import { type OciImage, selectImage } from "./oci/select.js";
import { SnapshotChain } from "./snapshots.js";
import { decompress } from "./tar/compression.js";
import { BLOCK, hasTarMagic, isHeader } from "./tar/header.js";
import { readTar } from "./tar/read.js";
import { withFile, withStream, type ZipSource } from "./zip/source.js";

type CheckOptions = (format: ImageFormat) => void;

function checkStart(start: Uint8Array): void {
  if (start.length === 0) throw notAnImage("it is empty");
  if (start.length < BLOCK && hasTarMagic(start)) throw corrupt("it is cut short");
  if (!isHeader(start) && !hasTarMagic(start) && !isZeros(start)) throw notAnImage("its format is unknown");
}

/** A zip starts with a member, with its end if it is empty, or with the mark of a split zip. */
function startsAsZip(start: Uint8Array): boolean {
  const marks = ["PK\x03\x04", "PK\x05\x06", "PK\x07\x08", "PK00"];
  return !isHeader(start) && marks.includes(toByteString(start.subarray(0, 4)));
}

function withChain(
  storage: Storage,
  options: ImportOptions,
  work: (chain: SnapshotChain, parent: SnapshotRow | undefined) => Promise<ImportResult>,
): Promise<ImportResult> {
  const { parent: ref } = options;
  const findParent = (): SnapshotRow[] => (ref === undefined ? [] : [resolveRef(storage.catalog, ref)]);
  return holdAll(storage, findParent, ([parent]) =>
    SnapshotChain.run(storage, options, (chain) => work(chain, parent)),
  );
}

/** Returns a function that picks the image, if the files are an OCI layout or a Docker archive. */
async function imageIn(
  chain: SnapshotChain,
  options: ImportOptions,
): Promise<(() => Promise<OciImage>) | undefined> {
  const readBack = () => chain.ingest.readBack();
  const layout = filesInArchive(chain.files, readBack);
  if (await isLayout(layout)) return () => selectImage(layout, options);
  // Docker writes a layer that is repeated as a symlink to the first.
  const files = filesInArchive(chain.files, readBack, true);
  const images = await dockerImagesIn(files);
  return images && (() => selectDockerImage(files, images, options));
}

/**
 * Only the end of a tar shows whether it holds an image, so its files are stored first. An image's blobs are then
 * read back for a separate import, and the packs that hold the blobs are never committed.
 */
async function importTar(
  storage: Storage,
  tar: Input,
  options: ImportOptions,
  checkOptions: CheckOptions,
): Promise<ImportResult> {
  checkStart(await tar.peek(BLOCK));
  return withChain(storage, options, async (chain, parent) => {
    let missingEnd = false;
    const members = readTar(tar, false, () => (missingEnd = true));
    await chain.ingest.run(members, (member) => chain.files.put(member));
    const select = options.format === "tar" ? undefined : await imageIn(chain, options);
    if (options.format === "oci" && !select) throw notAnImage("it is a tar with no container image in it");
    checkOptions(select ? "oci" : "tar");
    if (select) return importOciImage(storage, await select(), options);
    await chain.snapshot({ parent });
    const result = await chain.commit("tar");
    return missingEnd ? { ...result, missingEnd } : result;
  });
}

async function importZip(
  storage: Storage,
  source: ZipSource,
  startsWell: boolean,
  options: ImportOptions,
): Promise<ImportResult> {
  // Loaded late, so that other commands do not pay for its library.
  const { readZip } = await import("./zip/read.js");
  return withChain(storage, options, async (chain, parent) => {
    await chain.ingest.run(readZip(source, startsWell, options.signal), (member) => chain.files.put(member));
    await chain.snapshot({ parent });
    return chain.commit("zip");
  });
}

/** `file` is the path of the input, if that is a regular file. */
export async function importArchive(
  storage: Storage,
  input: Input,
  file: string | undefined,
  options: ImportOptions,
  checkOptions: CheckOptions,
): Promise<ImportResult> {
  const start = await input.peek(BLOCK);
  if (options.format ? options.format === "zip" : startsAsZip(start)) {
    checkOptions("zip");
    const work = (source: ZipSource) => importZip(storage, source, startsAsZip(start), options);
    return file === undefined ? withStream(storage, input, options, work) : withFile(file, options, work);
  }
  const tar = new Input(await decompress(input, storage.context.timeSlice), options.signal);
  try {
    return await importTar(storage, tar, options, checkOptions);
  } finally {
    tar.close();
  }
}
