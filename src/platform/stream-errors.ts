import type { Stream } from "node:stream";

/** What a stream of Node's or of the web's may have. */
interface Borrowed extends Partial<Pick<Stream, "on">> {
  destroy?(): void;
  cancel?(): Promise<void>;
}

/**
 * Answers for a stream, if `given` is one, from this moment on. An error that it emits before `work` gets to it stays
 * in the stream, and does not end the process. If `work` fails, the stream is destroyed, or its other end would wait.
 */
export async function catchingStreamErrors<Result>(given: unknown, work: () => Promise<Result>): Promise<Result> {
  const stream = given as Borrowed | null | undefined;
  stream?.on?.("error", () => {});
  try {
    return await work();
  } catch (error) {
    stream?.destroy?.();
    // A web stream refuses while it has a reader, which then cancels it.
    Promise.resolve(stream?.cancel?.()).catch(() => {});
    throw error;
  }
}
