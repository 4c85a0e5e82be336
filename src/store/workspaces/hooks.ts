/** The host's `freeze` and `thaw` hooks. */

import { AsyncLocalStorage } from "node:async_hooks";
import type { FreezeHooks } from "../../api/workspaces.js";
import { VarveError } from "../../errors.js";

async function callHook(hooks: FreezeHooks, hook: keyof FreezeHooks): Promise<void> {
  try {
    await hooks[hook]?.();
  } catch (cause) {
    const why = cause instanceof Error ? cause.message : String(cause);
    throw new VarveError("ABORTED", `The ${hook} hook failed: ${why}`, { hook }, { cause });
  }
}

/** Runs `work` between the hooks. If both it and `thaw` fail, the first failure is the one reported. */
export async function frozen<Result>(hooks: FreezeHooks, work: () => Promise<Result>): Promise<Result> {
  let result: Result;
  try {
    await callHook(hooks, "freeze");
    result = await work();
  } catch (error) {
    await callHook(hooks, "thaw").catch(() => {});
    throw error;
  }
  await callHook(hooks, "thaw");
  return result;
}

/** One scope for each running hook. A scope is disabled afterwards, since it slows every promise in the process. */
const hookScopes = new Set<AsyncLocalStorage<string>>();

/** Wraps the hooks so that `isInHook` recognizes calls from inside them, but not unrelated concurrent calls. */
export function withTracedHooks<Options extends object>(
  { id }: { id: string },
  options: Options & FreezeHooks,
): Options {
  const traced = (hook: keyof FreezeHooks) => async (): Promise<unknown> => {
    const scope = new AsyncLocalStorage<string>();
    hookScopes.add(scope);
    try {
      return await scope.run(id, () => options[hook]?.());
    } finally {
      hookScopes.delete(scope);
      scope.disable();
    }
  };
  return { ...options, freeze: options.freeze && traced("freeze"), thaw: options.thaw && traced("thaw") };
}

/**
 * Whether the caller is a hook of the call that holds the workspace lock. Waiting for the lock would then deadlock.
 */
export function isInHook({ id }: { id: string }): boolean {
  return [...hookScopes].some((scope) => scope.getStore() === id);
}
