/**
 * A snapshot's large fields seldom change, such as its list of 5,000 skipped files. So each value is stored once,
 * by its hash: as an object beside the records in the packs, and as a row of `shared_fields` in the catalog. Both
 * hold a JSON array of the one value, so that no value can be taken for a record.
 */

const FIELDS = ["skipped", "unstable", "exclude", "ignored", "references", "repositories", "config"] as const;
const MIN_LENGTH = 1024;

/** The hashes, in hex, of the fields that a record and its row leave out. */
export type SharedFields = { [Field in (typeof FIELDS)[number]]?: string };

/** Passes the text of each large field to `put`, which returns its hash. Undefined if there is none. */
export function shareFields(record: object, put: (text: string) => string): SharedFields | undefined {
  let shared: SharedFields | undefined;
  for (const field of FIELDS) {
    const text = encodeField(record, field);
    if (text.length >= MIN_LENGTH) shared = { ...shared, [field]: put(text) };
  }
  return shared;
}

export function encodeField(record: object, field: string): string {
  return JSON.stringify([(record as Record<string, unknown>)[field]]);
}

/** The record as it is stored. */
export function withoutShared<Fields extends { shared?: SharedFields }>(record: Fields): Fields {
  if (!record.shared) return record;
  return { ...record, ...Object.fromEntries(Object.keys(record.shared).map((field) => [field, undefined])) };
}

/** Puts the shared fields back into a stored record. `read` returns the text that has a hash. */
export function withShared<Fields extends { shared?: SharedFields }>(
  record: Fields,
  read: (hash: string) => string,
): Fields {
  for (const field of record.shared ? FIELDS : []) {
    const hash = record.shared?.[field];
    if (hash !== undefined) Object.assign(record, { [field]: JSON.parse(read(hash))[0] });
  }
  return record;
}
