import { closeSync, openSync } from "node:fs";

/** Node reads a module and those that it imports side by side. */
const DESCRIPTORS = 16;

/**
 * For code that is loaded at its first use. Node remembers a failed `import` for as long as the process lives, so one
 * that ran out of descriptors could never be tried again. Without enough of them, this fails before it has begun.
 */
export function lazy<Module>(load: () => Promise<Module>): () => Promise<Module> {
  let loading: Promise<Module> | undefined;
  return async () => {
    if (loading) return loading;
    const spare: number[] = [];
    try {
      while (spare.length < DESCRIPTORS) spare.push(openSync("/dev/null", "r"));
    } finally {
      for (const descriptor of spare) closeSync(descriptor);
    }
    loading = load();
    return loading;
  };
}
