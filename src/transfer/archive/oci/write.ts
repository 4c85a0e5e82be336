/** Makes the files of an OCI image layout from a chain of snapshots. */
import type { ExportOptions } from "../../../api/images.js";
import { rootsOf } from "../../../layers/entry-codec.js";
import type { Blocks } from "../../../platform/streams.js";
import type { TimeSlice } from "../../../platform/time-slice.js";
import type { SnapshotRow } from "../../../store/catalog/snapshots.js";
import type { ExportSource } from "../items.js";
import { compress } from "../tar/compression.js";
import { writeTar } from "../tar/write.js";
import { layerItems } from "./changes.js";
import { Digester } from "./digester.js";
import { dockerManifest } from "./docker.js";
import { checkDocumentSize, snapshotConfig } from "./limits.js";
import {
  CONFIG_TYPES,
  type Descriptor,
  type Digest,
  DOCKER_FILE,
  type Document,
  documentIn,
  HOST_PLATFORM,
  INDEX_FILE,
  INDEX_TYPES,
  LAYER_TYPE,
  LAYOUT_FILE,
  LAYOUT_VERSION,
  MANIFEST_TYPES,
  REF_NAME,
} from "./spec.js";

/** Generates a blob. Every call gives the same bytes. */
export type Blob = () => Blocks | Iterable<Uint8Array>;

/** Reads a blob once, and returns its digest and size. */
export type BlobSink = (blob: Blob) => Promise<Digester>;

function encode(document: object): Uint8Array {
  return Buffer.from(JSON.stringify(document));
}

function timeOf({ createdAt }: SnapshotRow): string {
  return new Date(createdAt).toISOString();
}

function configOf(chain: readonly SnapshotRow[], diffIds: Digest[], options: ExportOptions): Document {
  const top = chain.at(-1) as SnapshotRow;
  return {
    ...HOST_PLATFORM,
    config: {},
    ...(options.config === false ? {} : documentIn(documentIn(top.config).oci)),
    created: timeOf(top),
    rootfs: { type: "layers", diff_ids: diffIds },
    history: chain.map((row) => ({
      created: timeOf(row),
      ...(row.description !== null && { created_by: row.description }),
      ...(row.name !== null && { comment: row.name }),
    })),
  };
}

/** Runs before any layer is generated, so it uses a placeholder for the layers' digests. */
function checkLimits(chain: readonly SnapshotRow[], options: ExportOptions): void {
  const config = configOf(chain, Array(chain.length).fill(new Digester().digest), options);
  snapshotConfig(config, chain.length);
  checkDocumentSize("config", encode(config).length);
}

/** Hands each blob to `put`, and returns the layout's other files by their names. */
export async function writeLayout(
  source: ExportSource & { timeSlice: TimeSlice },
  chain: readonly SnapshotRow[],
  options: ExportOptions,
  put: BlobSink,
): Promise<[name: string, bytes: Uint8Array][]> {
  checkLimits(chain, options);
  const { compression = "gzip", tag = "latest" } = options;
  async function describe(mediaType: string, blob: Blob): Promise<Descriptor> {
    const { digest, size } = await put(blob);
    return { mediaType, digest, size };
  }

  const [layers, diffIds]: [Descriptor[], Digest[]] = [[], []];
  for (const [index, row] of chain.entries()) {
    let plain = new Digester();
    const layer = (): Blocks => {
      plain = new Digester();
      const items = layerItems(source, rootsOf(chain[index - 1]).files, rootsOf(row).files);
      return compress(plain.over(writeTar(items)), compression, source.timeSlice);
    };
    layers.push(await describe(compression === "none" ? LAYER_TYPE : `${LAYER_TYPE}+${compression}`, layer));
    diffIds.push(plain.digest);
  }

  const image = configOf(chain, diffIds, options);
  const config = await describe(CONFIG_TYPES[0], () => [encode(image)]);
  const [mediaType] = MANIFEST_TYPES;
  const manifest = await describe(mediaType, () => [encode({ schemaVersion: 2, mediaType, config, layers })]);
  const manifests = [{ ...manifest, annotations: { [REF_NAME]: tag } }];
  return [
    [LAYOUT_FILE, encode({ imageLayoutVersion: LAYOUT_VERSION })],
    [INDEX_FILE, encode({ schemaVersion: 2, mediaType: INDEX_TYPES[0], manifests })],
    [DOCKER_FILE, encode(dockerManifest(config, layers, tag))],
  ];
}
