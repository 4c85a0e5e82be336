/** The names and documents of the OCI image specification, and of the equivalent Docker formats. */
import type { Json } from "../../../api/common.js";
import { corrupt } from "../../../errors.js";

export const LAYOUT_FILE = "oci-layout";
export const INDEX_FILE = "index.json";
/** What `docker save` lists its images in, with or without a layout beside it. */
export const DOCKER_FILE = "manifest.json";
export const LAYOUT_VERSION = "1.0.0";
export const REF_NAME = "org.opencontainers.image.ref.name";
export const WHITEOUT = ".wh.";
export const OPAQUE = ".wh..wh..opq";

/** In each list, the first media type is the one that varve writes. */
export const INDEX_TYPES = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
] as const;
export const MANIFEST_TYPES = [
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.v2+json",
] as const;
export const CONFIG_TYPES = [
  "application/vnd.oci.image.config.v1+json",
  "application/vnd.docker.container.image.v1+json",
] as const;
export const LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar";
export const ANY_LAYER_TYPE =
  /^application\/vnd\.(oci\.image\.layer\.(nondistributable\.)?v1|docker\.image\.rootfs\.(foreign\.)?diff)\.tar([+.](gzip|zstd))?$/;

/** Maps Node's architecture names to Go's, which OCI uses, where the two differ. */
const ARCHITECTURES: Record<string, string> = { x64: "amd64", ia32: "386", ppc64: "ppc64le", mipsel: "mipsle" };

export const HOST_PLATFORM = { architecture: ARCHITECTURES[process.arch] ?? process.arch, os: "linux" };

export type Document = { [key: string]: Json | undefined };

/** Only a digest that has passed `digestIn`, or that we computed, may become a path. */
export type Digest = `${"sha256" | "sha512"}:${string}`;

export interface Descriptor {
  mediaType: string;
  digest: Digest;
  size: number;
  annotations?: Document;
  platform?: Document;
}

export function isOneOf(types: readonly string[], { mediaType }: Descriptor): boolean {
  return types.includes(mediaType);
}

export function blobPath(digest: Digest): string {
  return `blobs/${digest.replace(":", "/")}`;
}

export function isDocument(value: unknown): value is Document {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Returns the value if it is an object, and otherwise an empty object. */
export function documentIn(value: unknown): Document {
  return isDocument(value) ? value : {};
}

/** Go writes an empty list as null. */
export function listIn(value: unknown, what: string): unknown[] {
  if (value === null || Array.isArray(value)) return value ?? [];
  throw corrupt(`it has no list of ${what}`);
}

export function digestIn(value: unknown): Digest {
  if (typeof value === "string" && /^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$/.test(value))
    return value as Digest;
  throw corrupt("a digest is malformed, or neither SHA-256 nor SHA-512");
}

export function descriptorIn(value: unknown): Descriptor {
  const { mediaType, digest, size, annotations, platform } = documentIn(value);
  if (typeof mediaType !== "string" || typeof size !== "number" || !Number.isSafeInteger(size) || size < 0)
    throw corrupt("a descriptor is malformed");
  return {
    mediaType,
    digest: digestIn(digest),
    size,
    annotations: documentIn(annotations),
    platform: isDocument(platform) ? platform : undefined,
  };
}
