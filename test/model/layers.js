/** The oracle's layers: `Map<path, { before, after }>`, over the entries that `readDisk` gives. */
import { isDeepStrictEqual } from "node:util";

export function difference(from, to) {
  const paths = new Set([...Object.keys(from), ...Object.keys(to)]);
  const changed = [...paths].filter((path) => !isDeepStrictEqual(from[path], to[path]));
  return new Map(changed.map((path) => [path, { before: from[path], after: to[path] }]));
}

/** One layer that does what `lower` and then `upper` do. It looks at no view. */
export function compose(lower, upper) {
  const layer = new Map(lower);
  for (const [path, change] of upper) {
    const { before } = lower.get(path) ?? change;
    if (isDeepStrictEqual(before, change.after)) layer.delete(path);
    else layer.set(path, { before, after: change.after });
  }
  return layer;
}

/** Undefined for a directory whose mtime alone differs. */
export function kindOf({ before, after }) {
  if (!before || !after) return before ? "deleted" : "added";
  const isTouchedOnly =
    after.type === "directory" && isDeepStrictEqual({ ...before, mtimeNs: after.mtimeNs }, after);
  return isTouchedOnly ? undefined : "modified";
}

/** As `["added a", "deleted b"]`, sorted. */
export function listChanges(layer) {
  return [...layer].flatMap(([path, change]) => (kindOf(change) ? `${kindOf(change)} ${path}` : [])).sort();
}

export function statsOf(layer, files, state) {
  const regular = (reading) => Object.values(reading).filter(({ type }) => type === "file");
  const total = (entries) => entries.reduce((sum, { size }) => sum + size, 0);
  const changes = [...layer.values()];
  const count = (kind) => changes.filter((change) => kindOf(change) === kind).length;
  const rewritten = changes.filter(
    ({ before, after }) => after?.type === "file" && before?.content !== after.content,
  );
  return {
    entries: Object.keys(files).length,
    files: regular(files).length,
    bytes: total(regular(files)),
    stateBytes: total(regular(state)),
    added: count("added"),
    modified: count("modified"),
    deleted: count("deleted"),
    changedBytes: total(rewritten.map(({ after }) => after)),
  };
}
