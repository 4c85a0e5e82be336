import { expect } from "vitest";
import { EMPTY, Forge } from "../format/second-implementation.js";
import { refusal } from "../support/sandbox.js";

export const MiB = 1024 * 1024;

/** Expects the refusal that names this limit, and returns its details. */
export async function overLimit(promise, limit, max) {
  const { details } = await refusal(promise, "LIMIT_EXCEEDED");
  expect(details).toMatchObject({ limit, max });
  return details;
}

export const directory = (name, tree = EMPTY) => ({ name, type: "directory", mode: 0o755, tree });

/** An image with a chain of snapshots, `s0` and so on, one for each list of entries that `make` gives. */
export function forged(make, fields) {
  const forge = new Forge();
  const idOf = (number) => String(number + 1).padStart(32, "0");
  const snapshots = make(forge).map((entries, number) =>
    forge.snapshot(forge.directory(entries), {
      ...{ id: idOf(number), name: `s${number}`, ancestors: number > 0 ? [idOf(number - 1)] : [] },
      ...fields,
    }),
  );
  return forge.image(snapshots);
}

/** Some entries at the bottom of so many directories. */
export function nested(forge, levels, name, entries) {
  let inner = entries;
  for (let i = 0; i < levels; i++) inner = [directory(name, forge.directory(inner))];
  return inner;
}
