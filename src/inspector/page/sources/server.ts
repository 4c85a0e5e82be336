/** Requests to the `varve inspect` that served the page. */

import { VarveError } from "../../../errors.js";
import { fromByteString } from "../../../layers/encoding/bytes.js";
import type { RangeSource } from "../../../layers/packs/pack-reader.js";
import type { Batch } from "../../protocol.js";
import type { Source } from "./source.js";

function unreachable(cause?: unknown): VarveError {
  const message = 'The server does not answer. Run "varve inspect" again, and open the address that it prints.';
  return new VarveError("IO", message, {}, { cause });
}

async function get<Result>(url: string, signal: AbortSignal | null, use: (response: Response) => Promise<Result>) {
  try {
    const response = await fetch(url, { signal });
    if (!response.ok) throw new Error(await response.text());
    return await use(response);
  } catch (error) {
    throw unreachable(error);
  }
}

async function* linesOf(response: Response): AsyncGenerator<string> {
  const reader = (response.body as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let step = await reader.read(); !step.done; step = await reader.read()) {
    const [first, ...lines] = step.value.split("\n");
    lines.unshift(unfinished + first);
    unfinished = lines.pop() as string;
    yield* lines;
  }
}

export const SERVED_STORE: Source = {
  async ask(name, request, signal, onBatch) {
    const url = `ask/${name}?request=${encodeURIComponent(JSON.stringify(request))}`;
    await get(url, signal, async (response) => {
      for await (const line of linesOf(response)) {
        const batch: Batch = JSON.parse(line);
        const items = batch.items.map((item) => (typeof item === "string" ? fromByteString(atob(item)) : item));
        if (!signal.aborted) onBatch({ ...batch, items } as Parameters<typeof onBatch>[0]);
      }
    }).catch((error: VarveError) => {
      if (!signal.aborted) onBatch({ items: [], gaps: [], done: true, error });
    });
  },
  close() {},
};

export function servedRanges(url: string, size: number): RangeSource {
  return {
    size,
    read: (offset, length) =>
      get(`${url}?offset=${offset}&length=${length}`, null, async (got) => new Uint8Array(await got.arrayBuffer())),
  };
}
