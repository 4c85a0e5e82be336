/** An export is held to these too, so that it writes no layout that an import would refuse. */
import * as check from "../../../api/check.js";
import type { Json } from "../../../api/common.js";
import { type ErrorLimit, quote, VarveError } from "../../../errors.js";
import type { Document } from "./spec.js";

/** What registries take for a manifest. */
const MAX_DOCUMENT_BYTES = 4 * 1024 * 1024;
/** Runtimes take about 125. A manifest of this many is well within its own limit. */
const MAX_LAYERS = 10_000;
/** Each layer's snapshot keeps a copy of the config. */
const MAX_CONFIG_COPIES_LENGTH = 128 * 1024 * 1024;

function within(limit: ErrorLimit, count: number, max: number, what: string): void {
  if (count <= max) return;
  throw new VarveError("LIMIT_EXCEEDED", `${what}. Squash the image, or shorten its config.`, { limit, max });
}

export function checkDocumentSize(name: string, size: number): void {
  within("manifest", size, MAX_DOCUMENT_BYTES, `The layout's ${quote(name)} is larger than 4 MiB`);
}

/** The config for an image's snapshots. It leaves out what describes the layers, which an export makes anew. */
export function snapshotConfig({ rootfs, history, ...oci }: Document, layers: number): Json {
  within("layers", layers, MAX_LAYERS, `The image has more than ${MAX_LAYERS} layers`);
  const config = { oci } as Json;
  check.json(config, "The image's config");
  const copies = layers * JSON.stringify(config).length;
  within("config", copies, MAX_CONFIG_COPIES_LENGTH, "The image's config, once for each layer, is over 128 MiB");
  return config;
}
