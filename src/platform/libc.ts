/** The C library, for the system calls that Node lacks. Nothing outside this folder knows of it. */
import { constants } from "node:os";
import type * as Koffi from "koffi";
import { VarveError } from "../errors.js";
import { load, withAddon } from "./addons.js";

type Argument = number | Uint8Array | null;

// Loaded on first use, because it takes 15 ms and reading a snapshot may never need it.
let loaded: { koffi: typeof Koffi; libc: ReturnType<typeof Koffi.load> } | undefined;

function library(): NonNullable<typeof loaded> {
  if (loaded) return loaded;
  if (process.platform === "win32") {
    throw new VarveError("UNSUPPORTED", "varve needs a POSIX system. On Windows, run it under WSL.", {
      reason: "platform",
    });
  }
  const ffi = withAddon("koffi", () => load("koffi")) as typeof Koffi;
  loaded = { koffi: ffi, libc: ffi.load(null) };
  return loaded;
}

/** A C function that returns -1 on failure, after which `errno()` says why. */
export function cFunction(prototype: string): (...args: Argument[]) => number {
  let call: ((...args: Argument[]) => number) | undefined;
  return (...args) => {
    call ??= library().libc.func(prototype);
    return call(...args);
  };
}

/** Like `cFunction` for a call that may block for long: it runs on libuv's threads, and its errno is lost. */
export function slowCFunction(prototype: string): (...args: Argument[]) => Promise<number> {
  return (...args) =>
    new Promise((resolve, reject) => {
      const done = (error: unknown, result: number): void => (error ? reject(error) : resolve(result));
      library()
        .libc.func(prototype)
        .async(...args, done);
    });
}

const ERRNO_NAMES = new Map(
  Object.entries(constants.errno)
    .map(([name, number]) => [number, name] as const)
    .reverse(),
);

/** The name of the last call's error. Where two names share a number, the first in the alphabet. */
export function errno(): string {
  const number = library().koffi.errno();
  return ERRNO_NAMES.get(number) ?? `errno ${number}`;
}

/** An error like those of `node:fs`. */
export function systemError(code: string, syscall: string): Error {
  return Object.assign(new Error(`${syscall} failed with ${code}`), { code, syscall });
}

export function checked(result: number, syscall: string): number {
  if (result < 0) throw systemError(errno(), syscall);
  return result;
}
