import type { Backend, Call } from "./backend.js";
import type { Batch, Question, RequestOf } from "./protocol.js";
import { ANSWERERS } from "./questions.js";

/** A batch is sent when it has about 2,000 records or 1 MiB of data, or after `TIMEOUT_MS`. */
const FULL_WEIGHT = 2000;
const BYTES_PER_WEIGHT = 512;
const TIMEOUT_MS = 100;

export function isQuestion(name: string): name is Question {
  return Object.hasOwn(ANSWERERS, name);
}

/**
 * Answers one question, no faster than `send` accepts batches. A failure is sent as a batch, so this never rejects.
 */
export async function answer<Name extends Question>(
  backend: Backend,
  name: Name,
  request: RequestOf<Name>,
  signal: AbortSignal,
  send: (batch: Batch) => Promise<void>,
): Promise<void> {
  let batch: Batch = { items: [], gaps: [] };
  let weight = 0;
  let sent = Promise.resolve();
  const flush = (): Promise<void> => {
    const full = batch;
    [batch, weight] = [{ items: [], gaps: [] }, 0];
    sent = sent.then(() => (signal.aborted ? undefined : send(full)));
    return sent;
  };
  const timer = setInterval(() => {
    if (batch.items.length + batch.gaps.length > 0 || batch.progress) flush();
  }, TIMEOUT_MS);
  const call: Call = {
    signal,
    onProgress: ({ done, total }) => (batch.progress = { done, total }),
    onGap: (gap) => batch.gaps.push(gap),
  };
  try {
    for await (const item of ANSWERERS[name](backend, request, call)) {
      batch.items.push(item);
      weight += item instanceof Uint8Array ? item.length / BYTES_PER_WEIGHT : 1;
      if (weight >= FULL_WEIGHT) await flush();
      signal.throwIfAborted();
    }
  } catch (error) {
    const { code, message, details } = backend.explain(error);
    batch.error = { code, message, details };
  }
  clearInterval(timer);
  batch.done = true;
  await flush();
}
