/**
 * Globs for the search box. The matcher is our own because the libraries compile to regular expressions, on which a
 * few stars and a long name can stall the server.
 */

/** Braces multiply. Those beyond this many patterns stay as they are. */
const MAX_PATTERNS = 256;
/** A star, a class, an escaped character, or any other character. */
const TOKEN = /\*+|\[[!^]?.[^\]]*\]|\\.|./gsu;
const INNERMOST_BRACES = /(?<!\\)\{([^{},]*,[^{}]*)\}/;

/** A test of one item of a sequence, or `ANY` for any number of items. */
type Step = ((item: string) => boolean) | typeof ANY;
const ANY = Symbol("any");

/** After a mismatch only the last `ANY` takes one more item, so the time is at most the product of the lengths. */
function matches(steps: readonly Step[], items: readonly string[]): boolean {
  let [step, item, lastAny, taken] = [0, 0, -1, 0];
  while (item < items.length) {
    const test = steps[step];
    if (test === ANY) [lastAny, taken] = [step++, item];
    else if (test?.(items[item] as string)) [step, item] = [step + 1, item + 1];
    else if (lastAny < 0) return false;
    else [step, item] = [lastAny + 1, ++taken];
  }
  return steps.slice(step).every((rest) => rest === ANY);
}

function characterStep(token: string): Step {
  if (token.startsWith("*")) return ANY;
  if (token === "?") return () => true;
  const [, negation, members] = /^\[([!^]?)(.+)\]$/su.exec(token) ?? [];
  if (members === undefined) return (char) => char === (token.length > 1 ? token.replace(/^\\/, "") : token);
  const ranges = [...members.matchAll(/(.)(?:-(.))?/gsu)];
  return (char) =>
    ranges.some(([, first = "", last = first]) => char >= first && char <= last) === (negation === "");
}

/** A name also matches itself, since folders such as "[id]" are common. */
function nameStep(pattern: string): Step {
  if (pattern === "**") return ANY;
  const steps = (pattern.match(TOKEN) ?? []).map(characterStep);
  return (name) => name === pattern || matches(steps, [...name]);
}

function expandBraces(pattern: string): string[] {
  const patterns = new Set([pattern]);
  // The set grows while it is read.
  for (const each of patterns) {
    const found = patterns.size < MAX_PATTERNS && INNERMOST_BRACES.exec(each);
    if (!found) continue;
    patterns.delete(each);
    const [head, tail] = [each.slice(0, found.index), each.slice(found.index + found[0].length)];
    for (const choice of (found[1] as string).split(",")) patterns.add(head + choice + tail);
  }
  return [...patterns];
}

type Matcher = (entry: { path: string; type: string }) => boolean;

function globOf(pattern: string): Matcher {
  const names = pattern.split("/").filter((name) => name !== "" && name !== ".");
  if (!pattern.slice(0, -1).includes("/")) names.unshift("**");
  // At the end, "**" means what is inside a folder, and not the folder.
  if (names.at(-1) === "**") names.push("*");
  const steps = names.map(nameStep);
  return ({ path, type }) => (type === "directory" || !pattern.endsWith("/")) && matches(steps, path.split("/"));
}

/**
 * Ignores case. A glob with a slash starts at the root, and one without matches a name at any depth. Text without a
 * star is also sought as it is: in the path if it has a slash or `inPath` is set, and otherwise in the name.
 */
export function matcherOf(typed: string, inPath = typed.includes("/")): Matcher {
  const text = typed.toLowerCase();
  const globs = /[*?[{]/.test(text) ? expandBraces(text).map(globOf) : [];
  const literal = text.includes("*") ? undefined : text.replace(/^\.\//, "/");
  return ({ path: given, type }) => {
    const path = given.toLowerCase();
    const searched = inPath ? `/${path}` : path.slice(path.lastIndexOf("/") + 1);
    return (literal !== undefined && searched.includes(literal)) || globs.some((glob) => glob({ path, type }));
  };
}
