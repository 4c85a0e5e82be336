/** Turns each layer of an OCI image into a snapshot. */
import type { ImportOptions, ImportResult } from "../../../api/images.js";
import { corrupt, quote, VarveError } from "../../../errors.js";
import { isValidName, join, type Name, nameOf, parentOf } from "../../../layers/encoding/paths.js";
import { meter } from "../../../platform/progress.js";
import type { Storage } from "../../../store/storage.js";
import { Input } from "../../input.js";
import type { MemoryTree } from "../memory-tree.js";
import { SnapshotChain } from "../snapshots.js";
import { decompress } from "../tar/compression.js";
import { badMember, type Member } from "../tar/member.js";
import { readTar } from "../tar/read.js";
import { Digester } from "./digester.js";
import { type LayoutFiles, readBlob } from "./layout.js";
import { snapshotConfig } from "./limits.js";
import { selectImage } from "./select.js";
import {
  ANY_LAYER_TYPE,
  type Descriptor,
  type Digest,
  type Document,
  digestIn,
  documentIn,
  listIn,
  OPAQUE,
  WHITEOUT,
} from "./spec.js";

const MAX_DESCRIPTION_LENGTH = 4096;

function applyMember(files: MemoryTree, member: Member): Promise<void> {
  const [directory, name] = [parentOf(member.path), nameOf(member.path)];
  if (`/${directory}`.includes(`/${WHITEOUT}`)) throw badMember(member.path, "whiteout", "lies below a whiteout");
  if (!name.startsWith(WHITEOUT)) return files.put(member);
  if (name === OPAQUE) return files.hide(member, directory, true);
  const hidden = name.slice(WHITEOUT.length) as Name;
  if (!isValidName(hidden)) throw badMember(member.path, "whiteout", "is a whiteout of no name");
  return files.hide(member, join(directory, hidden), false);
}

function checkLayerType({ mediaType, digest }: Descriptor): void {
  if (ANY_LAYER_TYPE.test(mediaType)) return;
  const message = `The layer ${digest} is of the type ${quote(mediaType)}, which varve does not read. Use an image with plain, gzip or zstd layers.`;
  throw new VarveError("UNSUPPORTED", message, { reason: "media-type", mediaType });
}

/** The command that made each layer, if the image's history records it. */
function descriptionsOf({ history }: Document): (string | undefined)[] {
  const steps = Array.isArray(history) ? history.map(documentIn).filter((step) => !step.empty_layer) : [];
  return steps.map(({ created_by: by }) =>
    typeof by === "string" ? by.slice(0, MAX_DESCRIPTION_LENGTH) : undefined,
  );
}

export async function importLayout(
  storage: Storage,
  files: LayoutFiles,
  options: ImportOptions,
): Promise<ImportResult> {
  const image = await selectImage(files, options);
  const { layers } = image;
  const diffIds = listIn(documentIn(image.config.rootfs).diff_ids ?? null, "diff_ids").map(digestIn);
  if (diffIds.length !== layers.length)
    throw corrupt("its config and its manifest disagree on the number of layers");
  layers.forEach(checkLayerType);
  const [config, descriptions] = [snapshotConfig(image.config, layers.length), descriptionsOf(image.config)];
  const advance = meter(
    options,
    "read",
    "bytes",
    layers.reduce((sum, { size }) => sum + size, 0),
  );

  async function unpack(chain: SnapshotChain, layer: Descriptor, diffId: Digest): Promise<void> {
    const blob = new Input(readBlob(files, layer), options.signal, advance);
    const sum = new Digester(diffId);
    let tar: Input | undefined;
    try {
      tar = new Input(sum.over(await decompress(blob, storage.context.timeSlice)), options.signal);
      await chain.ingest.run(tar, readTar(tar, true), (member) => applyMember(chain.files, member));
    } finally {
      tar?.close();
      blob.close();
    }
    if (sum.digest !== diffId) throw corrupt(`the layer ${layer.digest} does not match its diff_id`);
  }

  return SnapshotChain.run(storage, options, async (chain) => {
    for (const [index, layer] of layers.entries()) {
      await unpack(chain, layer, diffIds[index] as Digest);
      await chain.snapshot({ config, description: descriptions[index] });
    }
    if (layers.length === 0) await chain.snapshot({ config });
    return chain.commit("oci");
  });
}
