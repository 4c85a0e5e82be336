/**
 * The keys below a remote's prefix. Packs and tables never change, and their names are never reused:
 *
 *   name   1 hex digit of kind, 8 that count the seconds down, 7 of the epoch, 16 at random
 *
 * So a listing finds the large packs apart from the small ones, and the newest first.
 */
import { randomBytes } from "node:crypto";
import * as check from "../../api/check.js";
import { isId } from "../../platform/ids.js";

export const STATE_KEY = "varve-remote";
export const PROBE_KEY = "varve-probe";
export const RECORDS = "snapshots/";
export const TAGS = "tags/";
export const PACKS = "packs/";
/** The stored prefix calls a sorted table a "run". */
export const TABLES = "runs/";

export const PROBE = Buffer.from("varve writes this to see whether conditions are honoured.\n");
export const WRONG_ETAG = `"${"0".repeat(32)}"`;

export const KINDS = { small: "a", bulk: "b", table: "c" };
export type Kind = keyof typeof KINDS;

export const MAX_EPOCH = 16 ** 7 - 1;

export function newName(kind: Kind, epoch: number): string {
  const countdown = ~Math.floor(Date.now() / 1000) >>> 0;
  const hex = (value: number, digits: number): string => value.toString(16).padStart(digits, "0");
  return KINDS[kind] + hex(countdown, 8) + hex(epoch, 7) + randomBytes(8).toString("hex");
}

export function epochOf(name: string): number {
  return Number.parseInt(name.slice(9, 16), 16);
}

export function isTagName(name: unknown): boolean {
  return typeof name === "string" && /^[A-Za-z0-9][\w./-]{0,127}$/.test(name) && !isId(name);
}

export const tagName = check.rule(
  "up to 128 letters, digits and ._-/ that begin with a letter or a digit, and not an id",
  isTagName,
);
