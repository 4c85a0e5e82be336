import { promisify } from "node:util";
import { constants, crc32, deflateRaw, deflateRawSync } from "node:zlib";
import { Semaphore } from "../../../platform/semaphore.js";
import type { ZipCodec } from "./write.js";

/** Deflating this much takes about as long as handing it to a thread and back. */
const INLINE_BYTES = 8 * 1024;
/** All exports together leave one of libuv's four threads to the host. */
const threads = new Semaphore(3);

export const ZLIB_CODEC: ZipCodec = {
  crc32,
  async deflate(bytes, isLast) {
    // With room for all the output, a thread is needed only once.
    const options = {
      finishFlush: isLast ? constants.Z_FINISH : constants.Z_SYNC_FLUSH,
      chunkSize: bytes.length + 1024,
    };
    if (bytes.length <= INLINE_BYTES) return deflateRawSync(bytes, options);
    const release = await threads.acquire();
    return promisify(deflateRaw)(bytes, options).finally(release);
  },
};
