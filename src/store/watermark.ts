/**
 * Tells a catalog that is older than its store: one from a backup, or one that was copied without its log. Such a
 * catalog is sound in itself, and gc would take every newer pack for garbage.
 *
 * The mark is the number of a pack that the catalog has entered. It is written only after that commit, and never synced:
 * one that is lost or behind says less, but nothing false.
 */

import { closeSync, constants, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { corrupt } from "../errors.js";
import { makePrivate } from "../platform/modes.js";
import type { Context } from "./context.js";
import type { Layout } from "./layout.js";

const DIGITS = 15;

const pathOf = ({ root }: Layout): string => join(root, "watermark");

export function readWatermark(layout: Layout): number {
  try {
    const text = readFileSync(pathOf(layout), "latin1");
    return /^\d+\n$/.test(text) && text.length === DIGITS + 1 ? Number(text) : 0;
  } catch {
    return 0;
  }
}

/** It fails nothing: the commit has happened. */
export function raiseWatermark({ layout, catalog }: Context): void {
  try {
    const text = `${String(catalog.objects.lastPack()).padStart(DIGITS, "0")}\n`;
    // In place, since a file that is cut to nothing first makes some filesystems flush it.
    const descriptor = openSync(pathOf(layout), constants.O_WRONLY | constants.O_CREAT, 0o600);
    try {
      makePrivate(descriptor);
      writeSync(descriptor, text, 0);
    } finally {
      closeSync(descriptor);
    }
  } catch {
    // The old mark stands.
  }
}

export function checkWatermark({ layout, catalog }: Context): void {
  // A private copy of the catalog falls behind as a matter of course. The mark is read first, as it is written last.
  if (layout.packsVersion === undefined && readWatermark(layout) > catalog.objects.lastPack())
    throw corrupt(
      "the catalog is older than the packs, as after a restore from a backup or a copy without its log",
    );
}
