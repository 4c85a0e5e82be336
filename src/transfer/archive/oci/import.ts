/** Turns each layer of an OCI image into a snapshot. */
import { createHash } from "node:crypto";
import type { ImportOptions, ImportResult } from "../../../api/images.js";
import type { Snapshot } from "../../../api/snapshots.js";
import { corrupt } from "../../../errors.js";
import { isValidName, join, type Name, nameOf, parentOf } from "../../../layers/encoding/paths.js";
import { meter } from "../../../platform/progress.js";
import type { Storage } from "../../../store/storage.js";
import { Input } from "../../input.js";
import { badMember, type Member } from "../member.js";
import type { MemoryTree } from "../memory-tree.js";
import { isAsRequested } from "../repeats.js";
import { SnapshotChain } from "../snapshots.js";
import { decompress } from "../tar/compression.js";
import { readTar } from "../tar/read.js";
import { Digester } from "./digester.js";
import { snapshotConfig } from "./limits.js";
import type { OciImage } from "./select.js";
import { type Digest, type Document, digestIn, documentIn, listIn, OPAQUE, WHITEOUT } from "./spec.js";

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

/** The command that made each layer, if the image's history records it. */
function descriptionsOf({ history }: Document): (string | undefined)[] {
  const steps = Array.isArray(history) ? history.map(documentIn).filter((step) => !step.empty_layer) : [];
  return steps.map(({ created_by: by }) =>
    typeof by === "string" ? by.slice(0, MAX_DESCRIPTION_LENGTH) : undefined,
  );
}

export async function importOciImage(
  storage: Storage,
  image: OciImage,
  options: ImportOptions,
): Promise<ImportResult> {
  const { layers } = image;
  const diffIds = listIn(documentIn(image.config.rootfs).diff_ids ?? null, "diff_ids").map(digestIn);
  if (diffIds.length !== layers.length)
    throw corrupt("its config and its manifest disagree on the number of layers");
  const [config, descriptions] = [snapshotConfig(image.config, layers.length), descriptionsOf(image.config)];
  const advance = meter(
    options,
    "read",
    "bytes",
    layers.reduce((sum, { size }) => sum + size, 0),
  );

  async function unpack(chain: SnapshotChain, layer: OciImage["layers"][number], diffId: Digest): Promise<void> {
    const blob = new Input(layer.read(), options.signal, advance);
    const sum = new Digester(diffId);
    let tar: Input | undefined;
    try {
      tar = new Input(sum.over(await decompress(blob, storage.context.timeSlice)), options.signal);
      await chain.ingest.run(readTar(tar, true), (member) => applyMember(chain.files, member));
    } finally {
      tar?.close();
      blob.close();
    }
    if (sum.digest !== diffId) throw corrupt(`the layer ${layer.name} does not match its diff_id`);
  }

  async function receive(chain: SnapshotChain): Promise<ImportResult> {
    for (const [index, layer] of layers.entries()) {
      await unpack(chain, layer, diffIds[index] as Digest);
      await chain.snapshot({ config, description: descriptions[index] });
    }
    if (layers.length === 0) await chain.snapshot({ config });
    return chain.commit("oci", createHash("sha256").update(JSON.stringify(image.config)).digest("hex"));
  }

  for (;;) {
    const result = await SnapshotChain.run(storage, options, receive);
    const top = result.snapshots.at(-1) as Snapshot;
    // Another import may have added the top layer at the same moment, under another name.
    if (result.added.includes(top.id) || isAsRequested(top, options)) return result;
  }
}
