/**
 * The part of `varve hook` that runs before the command line is loaded. If `varve watch` is running, it does the
 * work, and the hook costs little more than Node's start.
 */

import { existsSync, openSync, statSync } from "node:fs";
import { connect } from "node:net";
import { dirname, join, resolve } from "node:path";
import { defaultStore } from "../default-store.js";

/** Below the timeout that the agents are given, so that varve is the one to stop and can say why. */
export const DEADLINE_SECONDS = 20;
/** A watcher that has not greeted by then is stopped or stuck. */
const GREETING_MS = 1000;

export interface HookRequest {
  store: string;
  agent?: string;
  input: string;
  /** Where to look for the workspace if the input names no directory that is in one. */
  directories: string[];
  /** In milliseconds since 1970. */
  deadline: number;
}

/** The name of the socket of the `varve watch` for this directory. It needs no catalog to find. */
export function socketName(directory: string): string {
  const { dev, ino } = statSync(directory, { bigint: true });
  return `hook-${dev}-${ino}.sock`;
}

/** A socket's path is limited to about 100 bytes. The descriptor that shortens it stays open. */
export function socketPath(store: string, name: string): string {
  return process.platform === "linux" ? `/proc/self/fd/${openSync(store, "r")}/${name}` : join(store, name);
}

function readInput(deadline: number): Promise<string> {
  return new Promise((done) => {
    const parts: Buffer[] = [];
    const finish = (): void => {
      clearTimeout(timer);
      process.stdin.destroy();
      done(Buffer.concat(parts).toString());
    };
    const timer = setTimeout(finish, Math.min(GREETING_MS * 5, deadline - Date.now()));
    process.stdin
      .on("data", (part) => parts.push(part))
      .on("end", finish)
      .on("error", finish);
  });
}

function directories(): string[] {
  const { CLAUDE_PROJECT_DIR, GEMINI_PROJECT_DIR, PWD } = process.env;
  const projects = [CLAUDE_PROJECT_DIR, GEMINI_PROJECT_DIR];
  try {
    return [process.cwd(), ...projects].filter((path): path is string => Boolean(path));
  } catch {
    // The last command deleted the directory that it ran in.
    return [PWD, ...projects].filter((path): path is string => Boolean(path));
  }
}

export async function readRequest(store: string, agent?: string, seconds = DEADLINE_SECONDS): Promise<HookRequest> {
  const deadline = Date.now() + 1000 * seconds;
  return { store, agent, directories: directories(), deadline, input: await readInput(deadline) };
}

function findSocket({ store, directories: [start = "/"] }: HookRequest): string | undefined {
  for (let at = start; ; at = dirname(at)) {
    const name = existsSync(at) && socketName(at);
    if (name && existsSync(join(store, name))) return socketPath(store, name);
    if (at === dirname(at)) return undefined;
  }
}

/** The watcher sends one byte when it is ready for the request, and another once it has dealt with it. */
function forward(path: string, request: HookRequest): Promise<boolean> {
  return new Promise((done) => {
    const socket = connect(path).setTimeout(GREETING_MS);
    const finish = (isDone: boolean): void => {
      socket.destroy();
      done(isDone);
    };
    socket.once("data", () => {
      socket
        .setTimeout(Math.max(0, request.deadline - Date.now()) + GREETING_MS)
        .write(`${JSON.stringify(request)}\n`);
      socket.once("data", () => finish(true));
    });
    for (const event of ["timeout", "error", "close"]) socket.on(event, () => finish(false));
  });
}

/**
 * Takes the arguments after "hook". Returns "done" if a watcher has dealt with the event, and otherwise the request,
 * or undefined for arguments that `hooks install` does not write.
 */
export async function tryWatcher([agent, flag, store, ...more]: string[]): Promise<
  HookRequest | "done" | undefined
> {
  const isUsual =
    !agent?.startsWith("-") && (flag === undefined || (flag === "--store" && store)) && more.length === 0;
  if (!isUsual) return undefined;
  const request = await readRequest(resolve(directories()[0] ?? "/", store ?? defaultStore()), agent);
  try {
    const path = findSocket(request);
    return path && (await forward(path, request)) ? "done" : request;
  } catch {
    return request;
  }
}
