/**
 * The helper process does what the host process cannot: it suspends processes, including the host, and it can block
 * without stalling the host's event loop. It starts when a workspace is first found in use, and exits with the
 * host.
 */
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { failure, throwIfAborted } from "../errors.js";
import { type Answer, type Job, type Task, unwrap } from "./pool.js";
import { Semaphore } from "./semaphore.js";

const IDLE_MS = 60_000;
/** Each helper process uses about 50 MiB. */
const MAX_PROCESSES = 4;

/** `isLast` means that the helper process must be stopped after this answer. */
export type HelperAnswer = Answer & { isLast: boolean };

function setKeepsAlive(child: ChildProcess, keepsAlive: boolean): void {
  for (const handle of [child, child.channel]) handle?.[keepsAlive ? "ref" : "unref"]();
}

export type HelperTask<Input, Output> = Task<undefined, Input, Output>;

/** Defines a task of the helper process. It must also be listed in `src/helper.ts`. */
export function helperTask<Input, Output>(name: string, run: (input: Input) => Output): HelperTask<Input, Output> {
  return { name, run: (_context, input) => run(input) };
}

/** Runs tasks in helper processes, and keeps one idle process for the next task. */
export class Helpers {
  readonly #url: URL;
  readonly #semaphore = new Semaphore(MAX_PROCESSES);
  #idle: { child: ChildProcess; timer: NodeJS.Timeout } | undefined;

  constructor(url: URL) {
    this.#url = url;
  }

  #start(): ChildProcess {
    // The host's flags and loaders do not apply to the helper, and reading certificates would double its startup
    // time.
    const { NODE_OPTIONS, NODE_EXTRA_CA_CERTS, ...env } = process.env;
    return fork(this.#url, [String(process.pid)], {
      cwd: "/",
      env,
      execArgv: [],
      serialization: "advanced",
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      // Detached from the terminal, so that Ctrl-Z cannot stop the helper while other processes are suspended.
      detached: true,
    }).on("error", () => {});
  }

  #takeIdle(): ChildProcess | undefined {
    const { child, timer } = this.#idle ?? {};
    clearTimeout(timer);
    this.#idle = undefined;
    return child?.connected ? child : undefined;
  }

  async run<Input, Output>(task: HelperTask<Input, Output>, input: Input, signal?: AbortSignal): Promise<Output> {
    const release = await this.#semaphore.acquire({ signal });
    let child: ChildProcess | undefined;
    let answer: HelperAnswer | undefined;
    try {
      child = this.#takeIdle() ?? this.#start();
      setKeepsAlive(child, true);
      answer = await ask(child, { name: task.name, input }, signal);
    } catch (error) {
      throwIfAborted(signal);
      throw failure(error, "run the helper process");
    } finally {
      if (child && answer && !answer.isLast && !this.#idle) {
        setKeepsAlive(child, false);
        this.#idle = { child, timer: setTimeout(() => this.close(), IDLE_MS).unref() };
      } else await stop(child);
      release();
    }
    return unwrap(answer) as Output;
  }

  close(): Promise<void> {
    return stop(this.#takeIdle());
  }
}

async function ask(child: ChildProcess, job: Job, signal: AbortSignal | undefined): Promise<HelperAnswer> {
  const answered = new AbortController();
  const options = { signal: AbortSignal.any([answered.signal, ...(signal ? [signal] : [])]) };
  const died = async (): Promise<never> => {
    const [code, killedBy] = await once(child, "close", options);
    throw new Error(`it ended with ${killedBy ?? `status ${code}`}`);
  };
  const outcome = Promise.race([once(child, "message", options), died()]);
  // A process that failed to start has no `send`, and emits its error shortly.
  child.send?.(job);
  return (await outcome.finally(() => answered.abort()))[0];
}

/** Resolves once the process has exited, so that it can no longer write files or keep a process suspended. */
async function stop(child: ChildProcess | undefined): Promise<void> {
  if (child?.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
  child.ref();
  if (child.kill("SIGKILL")) await once(child, "exit");
}
