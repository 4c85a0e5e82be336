import type { Stream } from "node:stream";

/** The methods that a Node stream or a web stream may have. */
interface AnyStream extends Partial<Pick<Stream, "on">> {
  destroy?(): void;
  cancel?(): Promise<void>;
}

/**
 * Runs `work`, and handles the errors of `given` if that is a stream. An error that is emitted before `work` uses
 * the stream stays in the stream instead of crashing the process. If `work` fails, the stream is destroyed so that
 * its other end does not wait forever.
 */
export async function catchingStreamErrors<Result>(given: unknown, work: () => Promise<Result>): Promise<Result> {
  const stream = given as AnyStream | null | undefined;
  stream?.on?.("error", () => {});
  try {
    return await work();
  } catch (error) {
    stream?.destroy?.();
    // `cancel` rejects while a web stream has a reader. In that case the reader cancels the stream.
    Promise.resolve(stream?.cancel?.()).catch(() => {});
    throw error;
  }
}
