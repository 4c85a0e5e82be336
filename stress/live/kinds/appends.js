import { appendFileSync, closeSync, existsSync, openSync, readFileSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";

const logIn = (directory) => join(directory, "dev.log");
const line = (number) => `line ${number}\n`;
/** It makes the log take long enough to read for more to be appended meanwhile. */
const historyOf = ({ megabytes }) => "an earlier run\n".repeat(megabytes * 10_000);

const appender = {
  restMs: 1,
  revert: "succeeds",
  prepare: (directory, settings) => writeFileSync(logIn(directory), historyOf(settings)),
  check(directory, settings) {
    const text = readFileSync(logIn(directory), "latin1");
    let [whole, steps] = [historyOf(settings), 0];
    while (whole.length < text.length) whole += line(++steps);
    if (!whole.startsWith(text) || text.length < historyOf(settings).length)
      throw new Error("The log is no prefix of what was written.");
    return whole.length === text.length ? steps : steps - 1;
  },
  /** The numbers of the whole lines that are there. */
  linesIn(directory) {
    const text = existsSync(logIn(directory)) ? readFileSync(logIn(directory), "latin1") : "";
    return Array.from(text.matchAll(/^line (\d+)\n/gm), ([, number]) => Number(number));
  },
};

export const openLog = {
  ...appender,
  name: "open-log",
  open(directory) {
    const descriptor = openSync(logIn(directory), "a");
    return { step: (number) => writeSync(descriptor, line(number)), close: () => closeSync(descriptor) };
  },
};

export const appendAndClose = {
  ...appender,
  name: "append-and-close",
  open: (directory) => ({ step: (number) => appendFileSync(logIn(directory), line(number)) }),
};
