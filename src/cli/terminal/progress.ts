import { bytes, number } from "../../display/text.js";
import type { Progress } from "../../index.js";
import { isCapable } from "./style.js";

/** The delay between redraws. It also applies before the first, so that a quick command shows no bar. */
const INTERVAL_MS = 100;
const BAR_WIDTH = 24;
const ERASE_LINE = "\r\x1b[K";

const VERBS: Record<Progress["phase"], string> = {
  scan: "Scanning",
  read: "Reading",
  write: "Writing",
  mark: "Marking",
  repack: "Repacking",
  export: "Exporting",
  import: "Importing",
  push: "Pushing",
  pull: "Pulling",
  verify: "Verifying",
  remove: "Removing",
};

const now = (): number => process.uptime() * 1000;

function describe({ phase, unit, done, total }: Progress): string {
  const amount = unit === "bytes" ? bytes : number;
  const suffix = unit === "bytes" ? "" : ` ${unit}`;
  if (!total) return `${VERBS[phase]} ${amount(done)}${suffix}`;
  const bar = "█".repeat(Math.round((BAR_WIDTH * done) / total)).padEnd(BAR_WIDTH, "░");
  return `${VERBS[phase]} ${bar} ${Math.floor((100 * done) / total)}%  ${amount(done)} of ${amount(total)}${suffix}`;
}

/** One line on standard error, if that is a terminal. */
export class ProgressBar {
  #enabled = isCapable(process.stderr);
  #due = now() + INTERVAL_MS;
  #visible = false;

  readonly update = (progress: Progress): void => {
    if (!this.#enabled || now() < this.#due) return;
    this.#due = now() + INTERVAL_MS;
    this.#visible = true;
    // A line that wrapped could not be erased.
    process.stderr.write(ERASE_LINE + describe(progress).slice(0, (process.stderr.columns || 80) - 1));
  };

  disable(): void {
    this.#enabled = false;
  }

  clear(): void {
    if (this.#visible) process.stderr.write(ERASE_LINE);
    this.#visible = false;
  }
}
