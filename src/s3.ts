/** `varve/s3`: snapshots in object storage. */
import type { Remote, RemoteOptions } from "./api/remote.js";
import { connect } from "./remote/remote.js";
import { storageOf } from "./store.js";

export type * from "./api/remote.js";

/** Opens `s3://BUCKET/PREFIX`. It makes no request: a wrong setting shows at the first call. The first push sets it up. */
export function openRemote(url: string, options: RemoteOptions = {}): Promise<Remote> {
  return connect(url, options, storageOf);
}
