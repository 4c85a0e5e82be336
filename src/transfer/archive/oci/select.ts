/** Finds the one image of a layout that the caller means. */
import type { ImportOptions } from "../../../api/images.js";
import { corrupt, invalid, newerFormat, quote, throwIfAborted, VarveError } from "../../../errors.js";
import { type LayoutFiles, readDocument } from "./layout.js";
import {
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
const MAX_DESCRIPTORS = 1024;
/** The default variant of each architecture. */
const BASE_VARIANTS: Record<string, string> = { amd64: "v1", arm64: "v8", arm: "v7" };

interface OciImage {
  layers: Descriptor[];
  config: Document;
}

interface Candidate {
  manifest: Descriptor;
  /** The name of the entry in index.json that leads to this manifest. */
  name: string | undefined;
  platform: string;
}

function namesOf({ annotations }: Descriptor): string[] {
  return [annotations?.[FULL_NAME], annotations?.[REF_NAME]].filter((name) => typeof name === "string");
}

function platformOf({ os, architecture, variant }: Document): string {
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

/** Undefined for an artifact, such as a signature or a chart, which has a manifest but no files. */
async function readImage(files: LayoutFiles, descriptor: Descriptor): Promise<OciImage | undefined> {
  const manifest = checkSchema(await readDocument(files, descriptor));
  const config = descriptorIn(manifest.config);
  if (!isOneOf(CONFIG_TYPES, config)) return undefined;
  return { layers: listIn(manifest.layers, "layers").map(descriptorIn), config: await readDocument(files, config) };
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
      for (const inner of await readIndex(files, descriptor)) await visit(inner, name);
    } else if (isOneOf(MANIFEST_TYPES, descriptor)) {
      const declared = descriptor.platform ?? (await readImage(files, descriptor))?.config;
      if (declared && platformOf(declared) !== NO_PLATFORM)
        candidates.push({ manifest: descriptor, name, platform: platformOf(declared) });
    }
  }
  for (const top of topLevel) await visit(top, namesOf(top)[0]);
  return candidates;
}

function tooMany(): VarveError {
  const message = `The layout lists more than ${MAX_DESCRIPTORS} manifests. Choose one with the option tag.`;
  return new VarveError("LIMIT_EXCEEDED", message, { limit: "manifests", max: MAX_DESCRIPTORS });
}

function choiceNeeded(option: "tag" | "platform", problem: string, found: (string | undefined)[]): VarveError {
  const choices = [...new Set(found.filter((choice) => choice !== undefined))];
  const list = choices.slice(0, 20).map(quote).join(", ");
  const advice = list ? `Set ${option} to one of ${list}` : `Leave out ${option}`;
  return invalid(`The layout has ${problem}. ${advice}.`, { argument: option, choices });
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

export async function selectImage(files: LayoutFiles, { tag, platform, signal }: ImportOptions): Promise<OciImage> {
  await checkVersion(files);
  const all = await readIndex(files, INDEX_FILE);
  const topLevel = all.filter((top) => tag === undefined || namesOf(top).includes(tag));
  if (tag !== undefined && topLevel.length === 0)
    throw choiceNeeded("tag", `no image named ${quote(tag)}`, all.flatMap(namesOf));
  const candidates = await candidatesIn(files, topLevel, signal);
  if (candidates.length === 0) throw noImage();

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
  const first = matches[0] as Candidate;
  if (matches.some(({ name, manifest }) => name !== first.name && manifest.digest !== first.manifest.digest))
    throw choiceNeeded(
      "tag",
      "several images",
      matches.map(({ name }) => name),
    );
  const image = await readImage(files, first.manifest);
  if (!image) throw noImage();
  return image;
}
