/** Limits on OCI images. Exports check them too, so that varve writes no layout that it would refuse to import. */
import * as check from "../../../api/check.js";
import type { Json } from "../../../api/common.js";
import { type ErrorLimit, quote, VarveError } from "../../../errors.js";
import type { Document } from "./spec.js";

/** The largest manifest that registries accept. */
export const MAX_DOCUMENT_BYTES = 4 * 1024 * 1024;
/** Runtimes accept about 125 layers. A manifest that lists this many is still well below MAX_DOCUMENT_BYTES. */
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

/** The config for an image's snapshots. It omits the fields that describe layers, which an export regenerates. */
export function snapshotConfig({ rootfs, history, ...oci }: Document, layers: number): Json {
  within("layers", layers, MAX_LAYERS, `The image has more than ${MAX_LAYERS} layers`);
  const config = { oci } as Json;
  check.json(config, "The image's config");
  const copies = layers * JSON.stringify(config).length;
  within("config", copies, MAX_CONFIG_COPIES_LENGTH, "The image's config, once for each layer, is over 128 MiB");
  return config;
}
