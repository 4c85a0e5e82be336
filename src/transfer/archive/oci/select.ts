/** Finds the one image of a layout or of a Docker archive that the caller means. */
import type { ImportOptions } from "../../../api/images.js";
import { corrupt, invalid, newerFormat, quote, throwIfAborted, unlessDamage, VarveError } from "../../../errors.js";
import type { Blocks } from "../../../platform/streams.js";
import { type LayoutFiles, readBlob, readDocument } from "./layout.js";
import {
  ANY_LAYER_TYPE,
  blobPath,
  CONFIG_TYPES,
  type Descriptor,
  type Document,
  descriptorIn,
  HOST_PLATFORM,
  INDEX_FILE,
  INDEX_TYPES,
  isOneOf,
  LAYOUT_FILE,
  listIn,
  MANIFEST_TYPES,
  REF_NAME,
} from "./spec.js";

/** `docker save` puts only the tag in the standard annotation, and the whole name in this one. */
const FULL_NAME = "io.containerd.image.name";
/** Build records are listed under this platform. */
const NO_PLATFORM = "unknown/unknown";
export const MAX_DESCRIPTORS = 1024;
/** The default variant of each architecture. */
const BASE_VARIANTS: Record<string, string> = { amd64: "v1", arm64: "v8", arm: "v7" };

export interface OciImage {
  /** Each layer as it is stored, which may be compressed. */
  layers: { name: string; size: number; read(): Blocks }[];
  config: Document;
}

export interface Choice {
  /** The same for two entries that list one image. */
  id: string;
  name: string | undefined;
  platform: string;
}

interface Candidate extends Choice {
  manifest: Descriptor;
}

function namesOf({ annotations }: Descriptor): string[] {
  return [annotations?.[FULL_NAME], annotations?.[REF_NAME]].filter((name) => typeof name === "string");
}

export function platformOf({ os, architecture, variant }: Document): string {
  return [os, architecture, variant].filter((part) => typeof part === "string" && part !== "").join("/");
}

function withVariant(platform: string): string {
  const [os, architecture = "", variant = BASE_VARIANTS[architecture]] = platform.split("/");
  return `${os}/${architecture}/${variant}`;
}

function checkSchema(document: Document): Document {
  const { schemaVersion: version } = document;
  if (typeof version === "number" && version > 2) throw newerFormat("The OCI image", version, 2);
  if (version !== 2) throw corrupt("a manifest or an index is not of schema version 2");
  return document;
}

async function readIndex(files: LayoutFiles, which: Descriptor | string): Promise<Descriptor[]> {
  return listIn(checkSchema(await readDocument(files, which)).manifests, "manifests").map(descriptorIn);
}

function checkLayerType({ mediaType, digest }: Descriptor): void {
  if (ANY_LAYER_TYPE.test(mediaType)) return;
  const message = `The layer ${digest} is of the type ${quote(mediaType)}, which varve does not read. Use an image with plain, gzip or zstd layers.`;
  throw new VarveError("UNSUPPORTED", message, { reason: "media-type", mediaType });
}

/** Undefined for an artifact, such as a signature or a chart, which has a manifest but no files. */
async function readImage(
  files: LayoutFiles,
  descriptor: Descriptor,
): Promise<{ layers: Descriptor[]; config: Document } | undefined> {
  const manifest = checkSchema(await readDocument(files, descriptor));
  const config = descriptorIn(manifest.config);
  if (!isOneOf(CONFIG_TYPES, config)) return undefined;
  return { layers: listIn(manifest.layers, "layers").map(descriptorIn), config: await readDocument(files, config) };
}

async function has(files: LayoutFiles, { digest }: Descriptor): Promise<boolean> {
  return (await files(blobPath(digest))) !== undefined;
}

/**
 * `docker save` lists every platform of an image, but holds only those that were pulled. Of the others it may have
 * the manifest, the config, and layers that platforms share, but not the base layer.
 */
async function isOnlyListed(files: LayoutFiles, { manifest }: Candidate): Promise<boolean> {
  if (!(await has(files, manifest))) return true;
  const { config, layers } = await readDocument(files, manifest);
  for (const part of [config, ...listIn(layers, "layers").slice(0, 1)])
    if (!(await has(files, descriptorIn(part)))) return true;
  return false;
}

/** If no platform of an image is there, they all stay, so that it is reported as damaged if it is chosen. */
async function withoutAbsent(files: LayoutFiles, candidates: Candidate[]): Promise<Candidate[]> {
  const held = new Set<Candidate>();
  for (const candidate of candidates)
    if (!(await isOnlyListed(files, candidate).catch(unlessDamage))) held.add(candidate);
  const names = new Set([...held].map(({ name }) => name));
  return candidates.filter((candidate) => held.has(candidate) || !names.has(candidate.name));
}

/** A manifest is read only if its index names no platform: layouts often lack the blobs of other platforms. */
async function candidatesIn(
  files: LayoutFiles,
  topLevel: Descriptor[],
  signal?: AbortSignal,
): Promise<Candidate[]> {
  const candidates: Candidate[] = [];
  let visits = 0;
  async function visit(descriptor: Descriptor, name: string | undefined): Promise<void> {
    throwIfAborted(signal);
    // Without a limit, nested indexes that each list the next one twice would take exponential time.
    if (++visits > MAX_DESCRIPTORS) throw tooMany();
    if (isOneOf(INDEX_TYPES, descriptor)) {
      for (const inner of await readIndex(files, descriptor))
        if ((inner.platform && !isOneOf(INDEX_TYPES, inner)) || (await has(files, inner))) await visit(inner, name);
    } else if (isOneOf(MANIFEST_TYPES, descriptor)) {
      const declared = descriptor.platform ?? (await readImage(files, descriptor))?.config;
      if (declared && platformOf(declared) !== NO_PLATFORM)
        candidates.push({ id: descriptor.digest, manifest: descriptor, name, platform: platformOf(declared) });
    }
  }
  for (const top of topLevel) await visit(top, namesOf(top)[0]);
  return candidates;
}

export function tooMany(): VarveError {
  const message = `The layout lists more than ${MAX_DESCRIPTORS} manifests. Choose one with the option tag.`;
  return new VarveError("LIMIT_EXCEEDED", message, { limit: "manifests", max: MAX_DESCRIPTORS });
}

export function choiceNeeded(
  option: "tag" | "platform",
  problem: string,
  found: (string | undefined)[],
): VarveError {
  const choices = [...new Set(found.filter((choice) => choice !== undefined))];
  const list = choices.slice(0, 20).map(quote).join(", ");
  const advice = list ? `Set ${option} to one of ${list}` : `Leave out ${option}`;
  return invalid(`The input has ${problem}. ${advice}.`, { argument: option, choices });
}

function noImage(): VarveError {
  const message = "The layout holds no container image. Copy one into it, with skopeo for instance.";
  return new VarveError("UNSUPPORTED", message, { reason: "no-image" });
}

async function checkVersion(files: LayoutFiles): Promise<void> {
  const { imageLayoutVersion: version } = await readDocument(files, LAYOUT_FILE);
  const major = typeof version === "string" ? Number.parseInt(version, 10) : 0;
  if (major > 1) throw newerFormat("The OCI layout", major, 1);
  if (major !== 1) throw corrupt(`${quote(LAYOUT_FILE)} gives no version`);
}

/** Picks by platform, among the images that the tag has left. */
export function choose<Each extends Choice>(candidates: Each[], platform: string | undefined): Each {
  const wanted = platform ?? platformOf(HOST_PLATFORM);
  const platforms = candidates.map((candidate) => candidate.platform);
  const searches: ((found: string) => boolean)[] = [
    (found) => withVariant(found) === withVariant(wanted),
    (found) => found.startsWith(`${wanted}/`),
    // If the layout has only one platform and the caller named none, use it even if it is not the host's.
    () => platform === undefined && new Set(platforms).size === 1,
  ];
  const matches = searches
    .map((fits) => candidates.filter((each) => fits(each.platform)))
    .find(({ length }) => length);
  if (!matches) throw choiceNeeded("platform", `no image for ${quote(wanted)}`, platforms);
  // Among several matches with the same name, the specification says to use the first.
  const first = matches[0] as Each;
  if (matches.some(({ name, id }) => name !== first.name && id !== first.id))
    throw choiceNeeded(
      "tag",
      "several images",
      matches.map(({ name }) => name),
    );
  return first;
}

export async function selectImage(files: LayoutFiles, { tag, platform, signal }: ImportOptions): Promise<OciImage> {
  await checkVersion(files);
  const all = await readIndex(files, INDEX_FILE);
  const topLevel = all.filter((top) => tag === undefined || namesOf(top).includes(tag));
  if (tag !== undefined && topLevel.length === 0)
    throw choiceNeeded("tag", `no image named ${quote(tag)}`, all.flatMap(namesOf));
  const candidates = await withoutAbsent(files, await candidatesIn(files, topLevel, signal));
  const image = candidates.length > 0 && (await readImage(files, choose(candidates, platform).manifest));
  if (!image) throw noImage();
  image.layers.forEach(checkLayerType);
  return {
    config: image.config,
    layers: image.layers.map((layer) => ({
      name: layer.digest,
      size: layer.size,
      read: () => readBlob(files, layer),
    })),
  };
}
