import type { LongCall, Progress } from "../api/common.js";

/** Returns a function that adds to the count of one phase and reports it to `onProgress`. */
export function meter(
  { onProgress }: LongCall,
  phase: Progress["phase"],
  unit: Progress["unit"],
  total: number | null = null,
): (amount: number) => void {
  let done = 0;
  return (amount) => {
    // Files may grow, or be read twice.
    done = Math.min(done + amount, total ?? Number.POSITIVE_INFINITY);
    onProgress?.({ phase, unit, done, total });
  };
}
