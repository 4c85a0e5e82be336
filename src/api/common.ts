export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** String keys and values, used for `labels` and `compat`. */
export type Pairs = Record<string, string>;

/**
 * A snapshot id, a template name, a snapshot name, an id prefix, or `WORKSPACE@` for that workspace's active
 * snapshot. A workspace's methods also take `@`, `@-` and `@default`. `REF~N` is the Nth ancestor.
 */
export type Ref = string;

/** Bytes, or text such as "10GB", "10 GiB" or "1.5g". */
export type Size = number | string;

/** Milliseconds, or text such as "7d" or "2 weeks". */
export type Age = number | string;

/** The two directories that a snapshot holds. */
export type Area = "files" | "state";

export interface Progress {
  phase:
    | "scan"
    | "read"
    | "write"
    | "mark"
    | "repack"
    | "remove"
    | "export"
    | "import"
    | "push"
    | "pull"
    | "verify";
  unit: "entries" | "bytes" | "snapshots";
  done: number;
  /** Null while it is not known. */
  total: number | null;
}

export interface LongCall {
  /** Cancels the call with `ABORTED`, unless it has already passed its point of no return. */
  signal?: AbortSignal;
  onProgress?: (progress: Progress) => void;
}
