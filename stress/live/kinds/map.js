import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const PAGE = 4096;
const pagesIn = ({ megabytes }) => megabytes * 100;

export const sharedMap = {
  name: "map",
  revert: "is refused",
  command: ["python3", fileURLToPath(new URL("map.py", import.meta.url))],
  prepare: (directory, settings) => writeFileSync(join(directory, "pages"), Buffer.alloc(pagesIn(settings) * PAGE)),
  /** At any instant, some first pages are one step ahead of all the others. */
  check(directory, settings) {
    const bytes = readFileSync(join(directory, "pages"));
    const steps = Array.from({ length: pagesIn(settings) }, (_, page) => bytes.readUInt32LE(page * PAGE));
    const torn = steps.findIndex((step, page) => step > steps[page - 1] || step < steps[0] - 1);
    if (torn >= 0) throw new Error(`Page ${torn} is from step ${steps[torn]}, and page 0 from step ${steps[0]}.`);
    return steps.at(-1);
  },
};
