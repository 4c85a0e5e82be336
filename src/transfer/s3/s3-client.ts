/** Makes an S3 client from a remote's options and the usual AWS settings. */
import { S3Client, type S3ClientConfig } from "@aws-sdk/client-s3";
import { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } from "@smithy/core/config";
import type { RemoteOptions } from "../../api/remote.js";
import { invalid } from "../../errors.js";

const DEFAULT_REGION = "us-east-1";
const DISABLE_NOTICE_VARIABLE = "AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED";

/** On Node 20, making a client prints a notice about the SDK's later releases. This variable is its only switch. */
function quietClient(config: S3ClientConfig): S3Client {
  if (process.env[DISABLE_NOTICE_VARIABLE] !== undefined) return new S3Client(config);
  process.env[DISABLE_NOTICE_VARIABLE] = "true";
  try {
    return new S3Client(config);
  } finally {
    delete process.env[DISABLE_NOTICE_VARIABLE];
  }
}

/** The `endpoint_url` that the AWS config file gives for S3, as the SDK finds it. */
async function endpointInConfigFile(): Promise<string | undefined> {
  const client = quietClient({ region: DEFAULT_REGION });
  try {
    const { config } = client;
    return config.ignoreConfiguredEndpointUrls ? undefined : await config.serviceConfiguredEndpoint?.();
  } finally {
    client.destroy();
  }
}

/** Where the file names no region, the SDK's own lookup would go on to ask the cloud's metadata service. */
function regionInConfigFile(): Promise<string> {
  return loadConfig({ ...NODE_REGION_CONFIG_OPTIONS, default: DEFAULT_REGION }, NODE_REGION_CONFIG_FILE_OPTIONS)();
}

export async function newS3Client({ credentials, ...options }: RemoteOptions): Promise<S3Client> {
  const { env } = process;
  const given = options.endpoint ?? (env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL || undefined);
  const endpoint = given ?? (await endpointInConfigFile());
  if (endpoint !== undefined && !(/^https?:\/\/[^@]+$/i.test(endpoint) && URL.canParse(endpoint)))
    throw invalid("The endpoint must be an http or https URL, with no credentials in it.", {
      reason: "bad-endpoint",
    });
  let region = options.region ?? (env.AWS_REGION || env.AWS_DEFAULT_REGION || undefined);
  // A profile's region belongs to the profile's endpoint, and not to one that is named elsewhere.
  if (endpoint !== undefined) region ??= given === undefined ? await regionInConfigFile() : DEFAULT_REGION;
  return quietClient({
    endpoint,
    forcePathStyle: endpoint !== undefined,
    region,
    followRegionRedirects: endpoint === undefined,
    // A copy, since the SDK modifies the object.
    credentials: credentials && { ...credentials },
    maxAttempts: 1,
    // Without a logger, the SDK prints warnings on the console.
    logger: { debug() {}, info() {}, warn() {}, error() {} },
    expectContinueHeader: false,
    // Some servers store the SDK's checksums as content. Each put gets a checksum in a header instead.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
  });
}
