/**
 * The helper process, which does what the host cannot: it holds processes still, the host among them, and waits without
 * an event loop to serve. It starts when a workspace is first found in use, and ends with the host.
 */
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { failure, throwIfAborted } from "../errors.js";
import { type Answer, type Job, type Task, unwrap } from "./pool.js";
import { Semaphore } from "./semaphore.js";

const IDLE_MS = 60_000;
/** Each takes about 50 MiB. */
const MAX_PROCESSES = 4;

/** The helper says when it must end after its answer. */
export type HelperAnswer = Answer & { isLast: boolean };

function setKeepsAlive(child: ChildProcess, keepsAlive: boolean): void {
  for (const handle of [child, child.channel]) handle?.[keepsAlive ? "ref" : "unref"]();
}

export type HelperTask<Input, Output> = Task<undefined, Input, Output>;

/** Defines a task of the helper process. It must also be listed in `src/helper.ts`. */
export function helperTask<Input, Output>(name: string, run: (input: Input) => Output): HelperTask<Input, Output> {
  return { name, run: (_context, input) => run(input) };
}

export class Helpers {
  readonly #url: URL;
  readonly #seats = new Semaphore(MAX_PROCESSES);
  #idle: { child: ChildProcess; timer: NodeJS.Timeout } | undefined;

  constructor(url: URL) {
    this.#url = url;
  }

  #start(): ChildProcess {
    // The host's flags and loaders are not meant for it, and reading certificates would double its start.
    const { NODE_OPTIONS, NODE_EXTRA_CA_CERTS, ...env } = process.env;
    return fork(this.#url, [String(process.pid)], {
      cwd: "/",
      env,
      execArgv: [],
      serialization: "advanced",
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      // Out of the terminal's reach: Ctrl-Z must not stop it while it holds others.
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
    const leave = await this.#seats.acquire({ signal });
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
      leave();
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
  // A process that could not be started has no channel, and reports its error in a moment.
  child.send?.(job);
  return (await outcome.finally(() => answered.abort()))[0];
}

/** Resolves once it is gone, and so writes nothing more and holds nobody. */
async function stop(child: ChildProcess | undefined): Promise<void> {
  if (child?.pid === undefined || child.exitCode !== null || child.signalCode !== null) return;
  child.ref();
  if (child.kill("SIGKILL")) await once(child, "exit");
}
