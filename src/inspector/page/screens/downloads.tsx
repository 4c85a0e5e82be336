/** Downloads a file, or a folder as a zip. The browser saves it only after all of it has been read and verified. */
import { type ComponentChildren, createContext, type VNode } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { counted, escaped } from "../../../display/text.js";
import type { TreeNode } from "../../../index.js";
import type { Gap, Progress, SnapshotPath } from "../../protocol.js";
import { SourceContext } from "../answers.js";
import { Button } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { Meter } from "../parts/notices.js";
import { GraphContext, titleOf } from "../snapshot-graph.js";

/** No event says when the browser has finished with an object URL, so the URL is revoked after this delay. */
const KEEP_URL_MS = 60_000;
const MAX_NAMED = 5;

interface Job {
  question: "read" | "zip";
  target: SnapshotPath;
  name: string;
  size: number | null;
}

type Start = (question: Job["question"], target: SnapshotPath, size?: number) => void;

const StartContext = createContext<Start>(() => {});

export function useDownload(): Start {
  return useContext(StartContext);
}

async function save(parts: Blob[], name: string): Promise<void> {
  // A browser neither displays nor runs this media type.
  const blob = new Blob(parts, { type: "application/octet-stream" });
  // A blob that the browser had no room for fails only when it is read.
  await blob.slice(-1).arrayBuffer();
  const url = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), KEEP_URL_MS);
}

function omissionText(gaps: readonly Gap[]): string {
  const names = gaps.slice(0, MAX_NAMED).map(({ path }) => path);
  const more = gaps.length > MAX_NAMED ? ", …" : "";
  return `Saved without ${counted(gaps.length, "path")} that a zip cannot hold: ${names.join(", ")}${more}`;
}

function Download({ job, onEnd }: { job: Job; onEnd(): void }): VNode {
  const source = useContext(SourceContext);
  const [progress, setProgress] = useState<Progress | undefined>(undefined);
  const [trouble, setTrouble] = useState("");
  useEffect(() => {
    const controller = new AbortController();
    // Collect blobs instead of arrays, since the browser can keep blobs on disk.
    const parts: Blob[] = [];
    let [received, gaps] = [0, [] as Gap[]];
    source.ask(job.question, job.target, controller.signal, (batch) => {
      received += batch.items.reduce((sum, { length }) => sum + length, 0);
      parts.push(new Blob(batch.items as Uint8Array<ArrayBuffer>[]));
      gaps = gaps.concat(batch.gaps);
      setProgress((known) => (job.size === null ? (batch.progress ?? known) : { done: received, total: job.size }));
      if (batch.error) setTrouble(`Nothing was saved. ${batch.error.message}`);
      else if (batch.done) {
        save(parts, job.name).then(
          () => (gaps.length > 0 ? setTrouble(omissionText(gaps)) : onEnd()),
          () => setTrouble('The browser has no room for it. Use "varve cat" or "varve export".'),
        );
      }
    });
    return () => controller.abort();
  }, [source, job]);
  return (
    <div class={trouble ? "toast" : "toast waiting"} role={trouble ? "alert" : "status"}>
      <div class="title">
        <Icon name={trouble ? "warning" : "download"} />
        <strong>{job.name}</strong>
        <Button icon="close" label={trouble ? "Dismiss" : "Cancel the download"} onClick={onEnd} />
      </div>
      {trouble ? <p>{escaped(trouble)}</p> : <Meter label="Downloading" progress={progress} />}
    </div>
  );
}

export function Downloads({ children }: { children: ComponentChildren }): VNode {
  const graph = useContext(GraphContext);
  const [jobs, setJobs] = useState<Job[]>([]);
  const start: Start = (question, target, size) => {
    const { snapshot, area, path } = target;
    const root = `${titleOf(graph.get(snapshot) as TreeNode)}${area === "state" ? "-state" : ""}`;
    const name = escaped(path.slice(path.lastIndexOf("/") + 1)) || root;
    setJobs((all) => [
      ...all,
      { question, target, name: question === "zip" ? `${name}.zip` : name, size: size ?? null },
    ]);
  };
  return (
    <StartContext.Provider value={start}>
      {children}
      <div class="toasts">
        {jobs.map((job) => (
          <Download key={job} job={job} onEnd={() => setJobs((all) => all.filter((each) => each !== job))} />
        ))}
      </div>
    </StartContext.Provider>
  );
}
