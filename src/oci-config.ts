import type { Json } from "./api/common.js";
import type { OciConfig } from "./api/images.js";

type Test = (value: unknown) => boolean;

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const text: Test = (value) => typeof value === "string";
const texts: Test = (value) => value === null || (Array.isArray(value) && value.every(text));
const mapOf =
  (test: Test): Test =>
  (value) =>
    value === null || (isObject(value) && Object.values(value).every(test));

const IMAGE_FIELDS = {
  architecture: text,
  os: text,
  variant: text,
  created: text,
  author: text,
  config: mapOf(() => true),
};
const RUNTIME_FIELDS = {
  User: text,
  Env: texts,
  Entrypoint: texts,
  Cmd: texts,
  WorkingDir: text,
  Labels: mapOf(text),
  ExposedPorts: mapOf(isObject),
  Volumes: mapOf(isObject),
  StopSignal: text,
};

function wellTyped(fields: Record<string, unknown>, tests: Record<string, Test>): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(fields).filter(([key, value]) => !Object.hasOwn(tests, key) || tests[key]?.(value)),
  );
}

/**
 * The OCI config of an imported snapshot, or of a workspace or snapshot that descends from one. An image may hold
 * anything, so a field that lacks its declared type is left out.
 */
export function ociConfigOf({ config }: { config: Json }): OciConfig | undefined {
  if (!isObject(config) || !isObject(config.oci)) return undefined;
  const image = wellTyped(config.oci, IMAGE_FIELDS);
  return isObject(image.config) ? { ...image, config: wellTyped(image.config, RUNTIME_FIELDS) } : image;
}
