/** What the processes of the persistence matrix write and expect. A run's markers follow from its random name. */
import { createHash } from "node:crypto";
import { noise } from "../support/bytes.js";

export const markerName = (number) => `marker-${number}`;

export const markerBytes = (run, number) => noise(20_000 + 70_000 * number, `${run} ${number}`);

/** What a process saw in a file, and which process that was. */
export function reading(bytes) {
  return { size: bytes.length, sha256: createHash("sha256").update(bytes).digest("hex"), pid: process.pid };
}
