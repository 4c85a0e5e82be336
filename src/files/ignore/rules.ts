/** The rules that say what a capture leaves out. */

import type { Path } from "../../layers/encoding/paths.js";
import type { Coverage } from "../../store/catalog/snapshots.js";
import type { Context } from "../../store/context.js";
import { PatternMatcher } from "./matcher.js";

export { parsePatterns, readIgnoreFile } from "./ignore-file.js";

/** What a capture is told to leave out. */
export type Rules = Omit<Coverage, "skipped">;

export const NO_RULES: Rules = { exclude: [], ignored: [], maxFileSize: null };

/** The last match wins, so the host's rules go last, where a line in a sandbox's ignore file cannot negate them. */
export function patternsOf({ exclude, ignored }: Rules): string[] {
  return [...ignored, ...exclude].filter((line) => !line.startsWith("#"));
}

/** Identifies a set of rules in the workspace index. */
export function fingerprintOf({ codec }: Context, rules: Rules): string {
  const patterns = patternsOf(rules);
  if (patterns.length === 0 && rules.maxFileSize === null) return "";
  return codec.hash(Buffer.from(JSON.stringify([patterns, rules.maxFileSize]))).slice(0, 16);
}

export type Matcher = (path: Path, isDirectory: boolean) => boolean;

/** Caches the last matcher, since successive scans and their steps usually use the same patterns. */
let latest: { key: string; matcher: PatternMatcher } | undefined;

function compiled(patterns: string[]): PatternMatcher {
  const key = JSON.stringify(patterns);
  if (latest?.key !== key) latest = { key, matcher: new PatternMatcher().add(patterns) };
  return latest.matcher;
}

export function matcherOf(rules: Rules): Matcher {
  const patterns = patternsOf(rules);
  if (patterns.length === 0) return () => false;
  let matcher: PatternMatcher | undefined;
  return (path, isDirectory) => {
    matcher ??= compiled(patterns);
    return matcher.excludes(path, isDirectory);
  };
}
