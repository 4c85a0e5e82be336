/** Reads an image in a Web Worker, so that hashing, decompressing and zipping do not block the page. */
import { VarveError } from "../../../errors.js";
import type { RangeSource } from "../../../layers/packs/pack-reader.js";
import { answer } from "../../answer.js";
import type { Backend } from "../../backend.js";
import type { Question } from "../../protocol.js";
import { ImageBackend } from "./image-backend.js";
import { servedRanges } from "./server.js";
import type { ToImageWorker } from "./workers.js";

function fileRanges(file: File): RangeSource {
  const unreadable = (cause: unknown): never => {
    const message =
      "The browser cannot read the file. It is a folder, or was moved or changed since it was chosen.";
    throw new VarveError("IO", message, {}, { cause });
  };
  return {
    size: file.size,
    read: async (offset, length) =>
      new Uint8Array(
        await file
          .slice(offset, offset + length)
          .arrayBuffer()
          .catch(unreadable),
      ),
  };
}

function answerOn(port: MessagePort, backend: Backend, name: Question, request: object): void {
  const stopped = new AbortController();
  const waiting: (() => void)[] = [];
  port.onmessage = ({ data }) => {
    if (data === "stop") stopped.abort();
    waiting.shift()?.();
  };
  const send = (batch: unknown): Promise<void> =>
    new Promise((resolve) => {
      waiting.push(resolve);
      port.postMessage(batch);
    });
  answer(backend, name, request, stopped.signal, send).then(() => port.close());
}

let backend: Backend;

self.onmessage = ({ data, ports: [port] }: MessageEvent<ToImageWorker>) => {
  if ("name" in data) return answerOn(port as MessagePort, backend, data.name, data.request);
  const { image } = data;
  backend = new ImageBackend(image instanceof File ? fileRanges(image) : servedRanges(image.url, image.size));
};
