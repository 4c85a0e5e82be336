/** Docker's own archive format, which `docker save` wrote alone before version 25, and now writes beside a layout. */
import { posix } from "node:path";
import type { ImportOptions } from "../../../api/images.js";
import { corrupt, quote, throwIfAborted, unlessDamage } from "../../../errors.js";
import { Digester } from "./digester.js";
import { find, type LayoutFiles, readDocument, readJson } from "./layout.js";
import { MAX_DOCUMENT_BYTES } from "./limits.js";
import {
  type Choice,
  choiceNeeded,
  choose,
  MAX_DESCRIPTORS,
  type OciImage,
  platformOf,
  tooMany,
} from "./select.js";
import { blobPath, type Descriptor, type Digest, DOCKER_FILE, documentIn } from "./spec.js";

/** A repository with a tag. Docker refuses a whole archive for a name of any other form. */
const TAGGED_NAME = /^([a-z0-9]+([.-][a-z0-9]+)*(:\d+)?\/)?[a-z0-9]+(([._/]|--?)[a-z0-9]+)*:\w[\w.-]{0,127}$/;

export interface DockerImage {
  Config: string;
  RepoTags?: unknown;
  Layers: string[];
}

export function dockerManifest(config: Descriptor, layers: readonly Descriptor[], name: string): DockerImage[] {
  const RepoTags = TAGGED_NAME.test(name) ? [name] : [];
  return [{ Config: blobPath(config.digest), RepoTags, Layers: layers.map(({ digest }) => blobPath(digest)) }];
}

function isDockerImage(value: unknown): value is DockerImage {
  const { Config, Layers } = documentIn(value);
  return typeof Config === "string" && Array.isArray(Layers) && Layers.every((path) => typeof path === "string");
}

/** Undefined unless the files are a Docker archive. Many projects have a manifest.json of another kind. */
export async function dockerImagesIn(files: LayoutFiles): Promise<DockerImage[] | undefined> {
  const file = await files(DOCKER_FILE);
  if (!file || file.size > MAX_DOCUMENT_BYTES) return undefined;
  const list = await readJson(files, DOCKER_FILE).catch(unlessDamage);
  return Array.isArray(list) && list.length > 0 && list.every(isDockerImage) ? list : undefined;
}

function namesOf({ RepoTags }: DockerImage): string[] {
  return Array.isArray(RepoTags) ? RepoTags.filter((name) => typeof name === "string") : [];
}

/** The config is named for its digest, and has those of the layers. */
async function checkConfig(files: LayoutFiles, path: string): Promise<void> {
  const hex = /(?:^|[/:])([0-9a-f]{64})(?:\.json)?$/.exec(path)?.[1];
  const sum = new Digester();
  for await (const _ of sum.over((await find(files, path)).blocks));
  if (hex && sum.digest !== (`sha256:${hex}` as Digest)) throw corrupt(`${quote(path)} does not match its digest`);
}

export async function selectDockerImage(
  files: LayoutFiles,
  images: readonly DockerImage[],
  { tag, platform, signal }: ImportOptions,
): Promise<OciImage> {
  // As in a layout, an image goes by its whole name or by its tag. Docker leaves out the default registry.
  const fits = (name: string): boolean => name === tag || name.endsWith(`:${tag}`) || name.endsWith(`/${tag}`);
  const named = images.filter((image) => tag === undefined || namesOf(image).some(fits));
  if (named.length === 0) throw choiceNeeded("tag", `no image named ${quote(tag ?? "")}`, images.flatMap(namesOf));
  if (named.length > MAX_DESCRIPTORS) throw tooMany();
  const choices: (Choice & DockerImage)[] = [];
  for (const image of named) {
    throwIfAborted(signal);
    const id = posix.normalize(image.Config);
    choices.push({ ...image, id, name: namesOf(image)[0], platform: platformOf(await readDocument(files, id)) });
  }
  const { id, Layers } = choose(choices, platform);
  await checkConfig(files, id);
  const layers: OciImage["layers"] = [];
  for (const path of Layers.map(posix.normalize)) {
    const { size } = await find(files, path);
    layers.push({
      name: quote(path),
      size,
      async *read() {
        yield* (await find(files, path)).blocks;
      },
    });
  }
  return { config: await readDocument(files, id), layers };
}
