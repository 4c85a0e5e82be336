/** Reads what strace writes when it is given `FORMAT`. */

/** Every string in hex, so that none holds a comma or a bracket, and every descriptor with its path. */
export const FORMAT = ["-xx", "-y", "-e", "signal=none"];

const unhex = (text) => Buffer.from(text.replaceAll("\\x", ""), "hex");

/** The bytes of an argument that is a string, or a vector of them. */
export function bytesIn(argument) {
  if (argument.includes('"...')) throw new Error("strace has cut a string short.");
  return Buffer.concat(argument.split('"').flatMap((part, index) => (index % 2 === 1 ? [unhex(part)] : [])));
}

/** The path of an argument that is a string or a descriptor. */
export function pathIn(argument = "") {
  return unhex(/[<"]([\\x0-9a-f]*)[>"]/.exec(argument)?.[1] ?? "").toString();
}

function split(list) {
  const args = [];
  let [depth, start] = [0, 0];
  for (const { 0: char, index } of list.matchAll(/[[\]{},]/g)) {
    if (char !== ",") depth += "[{".includes(char) ? 1 : -1;
    else if (depth === 0) {
      args.push(list.slice(start, index).trim());
      start = index + 1;
    }
  }
  return [...args, list.slice(start).trim()];
}

/**
 * Yields each call, in the order in which they returned, as `{ thread, name, args, result, overlaps }`. `overlaps`
 * counts the calls before it that returned only after it had begun.
 */
export function* callsIn(log) {
  const unfinished = new Map();
  let count = 0;
  for (const line of log.split("\n")) {
    const [prefix, thread, resumed] = /^(\d*) *(<\.\.\. \w+ resumed>)?/.exec(line);
    const start = resumed ? unfinished.get(thread) : { text: "", count };
    const text = start.text + line.slice(prefix.length);
    if (text.endsWith(" <unfinished ...>")) {
      unfinished.set(thread, { text: text.slice(0, -" <unfinished ...>".length), count });
      continue;
    }
    const [open, equals] = [text.indexOf("("), text.lastIndexOf(" = ")];
    if (open < 0 || equals < 0) continue;
    const args = split(text.slice(open + 1, text.lastIndexOf(")", equals)));
    yield {
      thread,
      name: text.slice(0, open),
      args,
      result: text.slice(equals + 3),
      overlaps: count++ - start.count,
    };
  }
}
