/** The page's side of its two workers. */
import { VarveError } from "../../../errors.js";
import type { Batch, Question } from "../../protocol.js";
import type { Source } from "./source.js";

/** The workers' bundled code, inlined by the build, since a page opened from disk cannot load a second file. */
declare const WORKER_CODE: Record<"image" | "compare", string>;

const urls = new Map<string, string>();

function start(name: keyof typeof WORKER_CODE): Worker {
  const url = urls.get(name) ?? URL.createObjectURL(new Blob([WORKER_CODE[name]], { type: "text/javascript" }));
  urls.set(name, url);
  return new Worker(url);
}

type ImageLocation = File | { url: string; size: number };

/** Each question is sent with a message port. The page posts "more" on it after each batch, or "stop". */
export type ToImageWorker = { image: ImageLocation } | { name: Question; request: object };

export function imageSource(image: ImageLocation): Source {
  const worker = start("image");
  const post = (message: ToImageWorker, ports: MessagePort[] = []): void => worker.postMessage(message, ports);
  post({ image });
  return {
    ask(name, request, signal, onBatch) {
      const { port1: port, port2 } = new MessageChannel();
      const stop = (): void => {
        signal.removeEventListener("abort", stop);
        worker.removeEventListener("error", fail);
        port.postMessage("stop");
        port.close();
      };
      const fail = (): void => {
        stop();
        const error = new VarveError("IO", "This browser could not run the page's reader. Try a newer one.");
        onBatch({ items: [], gaps: [], done: true, error });
      };
      signal.addEventListener("abort", stop);
      worker.addEventListener("error", fail);
      port.onmessage = ({ data }: MessageEvent<Batch<never>>) => {
        if (signal.aborted) return;
        if (data.done) stop();
        else port.postMessage("more");
        onBatch(data);
      };
      post({ name, request }, [port2]);
    },
    close: () => worker.terminate(),
  };
}

export interface DiffLine {
  sign: " " | "+" | "-";
  /** With its line break, if it has one. */
  text: string;
}

export interface ComparedText {
  text: string;
  /** The file goes on after this text. */
  isCut: boolean;
}

export interface Comparison {
  lines: DiffLine[];
  /** How many of the first lines hold whatever follows the cut. */
  certain: number;
  /** The diff timed out, so everything between the first and last difference is shown as replaced. */
  isCoarse: boolean;
}

/** Each diff gets its own worker, since terminating the worker is the only way to cancel it. */
export function compareTexts(before: ComparedText, after: ComparedText, signal: AbortSignal): Promise<Comparison> {
  const worker = start("compare");
  signal.addEventListener("abort", () => worker.terminate());
  worker.postMessage([before, after]);
  return new Promise((resolve) => {
    worker.onmessage = ({ data }: MessageEvent<Comparison>) => {
      worker.terminate();
      resolve(data);
    };
  });
}
