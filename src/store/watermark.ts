/**
 * Detects a catalog that is older than its store, such as one from a backup or one copied without its log. Such a
 * catalog is consistent, but gc would treat every newer pack as garbage.
 *
 * The watermark is the id of a registered pack. It is written after that commit, and never synced: a lost or
 * outdated watermark may miss an old catalog, but never rejects a current one.
 */

import { closeSync, constants, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { corrupt, errnoOf, failure } from "../errors.js";
import { makePrivate } from "../platform/modes.js";
import type { Context } from "./context.js";
import type { Layout } from "./layout.js";

const DIGITS = 15;

const pathOf = ({ root }: Layout): string => join(root, "watermark");

/** A rebuild must be `strict`: if it passed over a watermark that is read later, its catalog would count as old. */
export function readWatermark(layout: Layout, { strict = false } = {}): number {
  try {
    const text = readFileSync(pathOf(layout), "latin1");
    return /^\d+\n$/.test(text) && text.length === DIGITS + 1 ? Number(text) : 0;
  } catch (error) {
    if (strict && errnoOf(error) !== "ENOENT") throw failure(error, "read", pathOf(layout));
    return 0;
  }
}

/** Never throws, because the commit has already happened. */
export function raiseWatermark({ layout, catalog }: Context): void {
  try {
    const text = `${String(catalog.objects.lastPack()).padStart(DIGITS, "0")}\n`;
    // Overwrite in place, since truncating a file first makes some filesystems flush it.
    const descriptor = openSync(pathOf(layout), constants.O_WRONLY | constants.O_CREAT, 0o600);
    try {
      makePrivate(descriptor);
      writeSync(descriptor, text, 0);
    } finally {
      closeSync(descriptor);
    }
  } catch {
    // The old watermark is still valid.
  }
}

export function checkWatermark({ layout, catalog }: Context): void {
  // A private copy of the catalog is expected to fall behind. The watermark is read first because it is written
  // last.
  if (layout.packsVersion === undefined && readWatermark(layout) > catalog.objects.lastPack())
    throw corrupt(
      "the catalog is older than the packs, as after a restore from a backup or a copy without its log",
    );
}
