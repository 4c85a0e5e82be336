/**
 * A transcript is a sample in which each command follows `$ `, and is followed by all that it prints. A line `...`
 * stands for any lines.
 */

/** What differs from run to run, so that a page may show any value. */
const VARYING = [
  [/\b[0-9a-f]{7,64}\b/g, "ID"],
  [/\d{4}-\d\d-\d\d \d\d:\d\d:\d\d/g, "TIME"],
  [/[\d.]+ (?:B|KiB|MiB)\b/g, "SIZE"],
  [/(?<=\S) +/g, " "],
  [/ +$/gm, ""],
];

const steady = (text) => VARYING.reduce((result, [pattern, name]) => result.replace(pattern, name), text).trimEnd();

export function stepsOf(transcript) {
  return transcript
    .split(/^\$ /m)
    .slice(1)
    .map((step) => {
      const [command, ...lines] = step.split("\n");
      return { command, output: lines.join("\n") };
    });
}

export function matches(shown, printed) {
  const literal = (line) => line.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
  const linesOf = (text) => (steady(text) === "" ? [] : steady(text).split("\n"));
  const pattern = linesOf(shown).map((line) => (line === "..." ? "(?:.*\n)*" : `${literal(line)}\n`));
  return new RegExp(`^${pattern.join("")}$`).test([...linesOf(printed), ""].join("\n"));
}
