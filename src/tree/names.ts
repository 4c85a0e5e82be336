/** Naming and matching snapshots, wherever they are kept. */
import * as check from "../api/check.js";
import { quote, VarveError } from "../errors.js";
import type { SnapshotRecord } from "../store/catalog/snapshots.js";

/** How many matches an error lists. */
export const MAX_MATCHES = 20;

/** A prefix needs four digits, since a mistyped name would match a shorter one too easily. */
export function isIdPrefix(ref: string): boolean {
  return /^[0-9a-f]{4,}$/.test(ref);
}

export function shortId(id: string): string {
  return id.slice(0, 8);
}

/** A snapshot as a message names it. */
export function mention({ id, name }: Pick<SnapshotRecord, "id" | "name">): string {
  return name === null ? shortId(id) : `${quote(name)} (${shortId(id)})`;
}

export function snapshotNotFound(ref: string, why = "List the snapshots to see their ids and names."): VarveError {
  return new VarveError("SNAPSHOT_NOT_FOUND", `There is no snapshot ${quote(ref)}. ${why}`, { ref });
}

/** Longer than any name with a few suffixes. It bounds the number of parses that are tried. */
const MAX_SUFFIXED_LENGTH = 512;

/**
 * Yields the ways to parse a ref as `BASE~N`. The longest base comes first, since a name may itself end in "~1".
 */
export function* parsesOf(ref: string): Generator<[base: string, generations: number]> {
  check.ref(ref, "ref");
  for (let [base, generations] = [ref, 0]; ; ) {
    yield [base, generations];
    const [, shorter, count] = (ref.length <= MAX_SUFFIXED_LENGTH && /^(.+)~(\d*)$/s.exec(base)) || [];
    if (shorter === undefined) return;
    [base, generations] = [shorter, generations + Number(count || 1)];
  }
}

export function tooFewAncestors(ref: string, base: string, count: number): VarveError {
  const has = count === 0 ? "no parent" : `only ${count} ancestor${count === 1 ? "" : "s"}`;
  return snapshotNotFound(ref, `${quote(base)} has ${has}.`);
}

/** The lookups that resolve a ref in a store or an image. */
export interface Namespace<Row> {
  /** The searches for a name, in order of precedence. */
  searches(name: string): (() => Row[])[];
  parentOf(row: Row): Row | undefined;
  /** Undefined if it is not known, or the workspace is gone. */
  workspaceName?(id: string): string | undefined;
}

function ambiguous<Row extends SnapshotRecord>(ref: string, rows: Row[], names: Namespace<Row>): VarveError {
  const oldestFirst = rows.toSorted((a, b) => a.createdAt - b.createdAt);
  const matches = oldestFirst.map(({ id, name, createdAt, workspace }) => ({
    id,
    name,
    createdAt: new Date(createdAt).toISOString(),
    workspace,
    workspaceName: (workspace === null ? undefined : names.workspaceName?.(workspace)) ?? null,
  }));
  const list = matches.map(({ id, createdAt, workspace, workspaceName }) => {
    const unnamed = workspace === null ? "imported" : `taken by the workspace ${shortId(workspace)}`;
    return `${id.slice(0, 12)} (${workspaceName === null ? unnamed : `taken by ${quote(workspaceName)}`}, ${createdAt})`;
  });
  const message = `${quote(ref)} could mean ${list.join(", ")}. Use one of these ids.`;
  return new VarveError("AMBIGUOUS_REF", message, { ref, matches });
}

/** Returns the match of the first search that finds any, or its ancestor for `~N`. Throws if there are several. */
export function findRef<Row extends SnapshotRecord>(ref: string, names: Namespace<Row>): Row | undefined {
  for (const [base, generations] of parsesOf(ref)) {
    for (const search of names.searches(base)) {
      const rows = search();
      if (rows.length > 1) throw ambiguous(base, rows, names);
      let [row] = rows;
      if (!row) continue;
      for (let count = 0; count < generations; count++) {
        row = names.parentOf(row);
        if (!row) throw tooFewAncestors(ref, base, count);
      }
      return row;
    }
  }
  return undefined;
}
