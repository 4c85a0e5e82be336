/** `varve/s3`: snapshots in object storage. */
export type * from "./api/remote.js";
export { openRemote } from "./remote/remote.js";
