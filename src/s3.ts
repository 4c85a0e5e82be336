/** `varve/s3`: snapshots in object storage. */
export type * from "./api/remote.js";
export { openRemote } from "./transfer/s3/remote.js";
