import { invalid } from "../../errors.js";

export interface RemoteUrl {
  /** Without a slash at the end. */
  url: string;
  bucket: string;
  /** Empty, or with a slash at the end. */
  prefix: string;
}

/** Leaves room in S3's 1,024 bytes for the longest key below it. */
const MAX_PREFIX_BYTES = 800;

/** The error does not repeat the URL, since a wrong one may hold a password. */
export function parseRemoteUrl(url: unknown): RemoteUrl {
  const [, bucket, path = ""] =
    /^s3:\/\/(\w[\w.-]{0,254})(?:\/(.*))?$/u.exec(typeof url === "string" ? url : "") ?? [];
  const names = path.split("/").filter((name) => name !== "");
  const prefix = names.map((name) => `${name}/`).join("");
  const hasBadName = names.some((name) => /^\.\.?$|[?#\\\p{Cc}\p{Surrogate}]/u.test(name));
  if (bucket === undefined || hasBadName || Buffer.byteLength(prefix) > MAX_PREFIX_BYTES) {
    throw invalid(
      `A remote's URL is s3://BUCKET/PREFIX, with no credentials, port, query or "..", and a prefix of at most ${MAX_PREFIX_BYTES} bytes. Name a server with AWS_ENDPOINT_URL or the endpoint option.`,
      { reason: "bad-url" },
    );
  }
  return { url: ["s3:/", bucket, ...names].join("/"), bucket, prefix };
}
