/**
 * Converts a failed request to a VarveError. The SDK's errors contain the access key and the signed request, and a
 * server may repeat either in its message, so only the status and the code are passed on.
 */
import { type ErrorReason, errnoOf, VarveError } from "../../errors.js";
import type { RemoteUrl } from "./address.js";
import { badAnswer } from "./bucket.js";

const BAD_CREDENTIALS = /^(InvalidAccessKeyId|SignatureDoesNotMatch|ExpiredToken|InvalidToken(Id)?)$/;
const WRONG_REGION = /^(PermanentRedirect|AuthorizationHeaderMalformed|IllegalLocationConstraintException)$/;
/**
 * The SDK corrects its clock after RequestTimeTooSkewed. The other codes mean that the body was damaged in transit.
 */
const TRANSIENT_CODES =
  /^(RequestTimeTooSkewed|RequestTimeout|IncompleteBody|BadDigest|XAmzContentSHA256Mismatch)$/;
/** 409 is a race between two conditional writes, and says nothing of who won. */
const TRANSIENT_STATUSES = [408, 409, 429, 500, 502, 503, 504];

export function statusAndCodeOf(error: unknown): { status: number | undefined; code: string } {
  const { name, $metadata } = error as { name?: string; $metadata?: { httpStatusCode?: number } };
  return {
    status: $metadata?.httpStatusCode,
    code: /^[A-Z][a-zA-Z]{2,47}(256Mismatch)?$/.exec(name ?? "")?.[0] ?? "Error",
  };
}

export function toVarveError(error: unknown, { url, bucket }: RemoteUrl): VarveError {
  if (error instanceof VarveError) return error;
  const { status, code } = statusAndCodeOf(error);
  const errno = errnoOf(error);
  const summary = status === undefined ? (errno ?? code) : `${status} ${code}`;
  const io = (reason: ErrorReason, message: string, retryable = false): VarveError =>
    new VarveError("IO", message, { reason, remote: url, status, errno }, { cause: new Error(summary), retryable });

  if (code === "CredentialsProviderError")
    return io(
      "no-credentials",
      `Found no credentials for ${url}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.`,
    );
  if (errno === "ERR_INVALID_CHAR")
    return io(
      "credentials",
      `The credentials for ${url} hold a character that cannot be sent, such as a line break.`,
    );
  if (BAD_CREDENTIALS.test(code))
    return io(
      "credentials",
      `The server of ${url} refused the credentials (${summary}). Check the access key and its secret, and that they have not expired.`,
    );
  if (code === "NoSuchBucket" || code === "InvalidBucketName")
    return io("no-bucket", `The server has no bucket "${bucket}". Create it, or correct the URL or the endpoint.`);
  if (WRONG_REGION.test(code) || (error as Error).message === "Region is missing")
    return io("region", `The region of ${url} is missing or wrong. Set AWS_REGION, or the region option.`);
  if (TRANSIENT_CODES.test(code) || TRANSIENT_STATUSES.includes(status ?? 0))
    return io("unavailable", `The server of ${url} keeps failing (${summary}). Try again later.`, true);
  if (status === 401 || status === 403)
    return io(
      "denied",
      `Access to ${url} is denied (${summary}). Reading takes s3:GetObject and s3:ListBucket, and writing s3:PutObject and s3:DeleteObject.`,
    );
  if (status === undefined || errno !== undefined)
    return io(
      "unreachable",
      `Cannot reach the server of ${url} (${errno ?? code}). Check the endpoint and the network.`,
      true,
    );
  return badAnswer(url, `it said ${summary}`, status);
}
