/**
 * A hook must not print or fail, so it leaves a file for each failed checkpoint, which later commands report. The
 * files are in the store, or in the temporary directory if the store is what failed.
 */

import { lstatSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { HookRequest } from "./request.js";

const KEPT_MS = 7 * 86_400_000;
const MAX_KEPT = 200;

export interface HookFailure {
  at: string;
  /** Where the agent worked. */
  directories: string[];
  message: string;
  agent?: string;
  step?: string;
  prompt?: string;
}

function placesFor(store: string): string[] {
  return [join(store, "hook-failures"), join(tmpdir(), `varve-hook-failures-${process.geteuid?.()}`)];
}

/** The names in a directory, oldest first. Anyone can make one in the temporary directory, so it must be ours. */
function namesIn(place: string): string[] | undefined {
  const stat = lstatSync(place, { throwIfNoEntry: false });
  return stat?.isDirectory() && stat.uid === process.geteuid?.() ? readdirSync(place).sort() : undefined;
}

const isExpired = (name: string): boolean => Date.now() - Number.parseInt(name, 10) > KEPT_MS;

/** Never fails. */
export function recordFailure(
  { store, directories }: HookRequest,
  details: Partial<HookFailure>,
  error: unknown,
): void {
  const now = Date.now();
  const message = error instanceof Error ? error.message : String(error);
  const failure: HookFailure = { at: new Date(now).toISOString(), directories, message, ...details };
  for (const place of placesFor(store)) {
    try {
      // A directory that is not a store yet must stay empty.
      if (place.startsWith(`${store}/`)) lstatSync(join(store, "varve.json"));
      mkdirSync(place, { recursive: true, mode: 0o700 });
      const names = namesIn(place);
      if (!names) continue;
      for (const name of names.filter((each, index) => isExpired(each) || index <= names.length - MAX_KEPT))
        rmSync(join(place, name), { force: true });
      writeFileSync(join(place, `${now}-${process.pid}-${names.length}`), JSON.stringify(failure), { mode: 0o600 });
      return;
    } catch {
      // Try the next place.
    }
  }
}

function readFailure(file: string, name: string): HookFailure {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch {
    const at = new Date(Number.parseInt(name, 10) || 0).toISOString();
    return { at, directories: [], message: "The reason could not be written down. The disk may be full." };
  }
}

/** The failures for which `isHere` accepts a directory, by their files, oldest first. */
export function readFailures(store: string, isHere: (directory: string) => boolean): Map<string, HookFailure> {
  const all = placesFor(store).flatMap((place) =>
    (namesIn(place) ?? [])
      .filter((name) => !isExpired(name))
      .map((name) => [join(place, name), readFailure(join(place, name), name)] as const),
  );
  return new Map(
    all
      .filter(([, { directories }]) => directories.length === 0 || directories.some(isHere))
      .sort(([, a], [, b]) => Date.parse(a.at) - Date.parse(b.at)),
  );
}
