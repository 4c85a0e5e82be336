import type { Area, LongCall, Pairs, Ref, Size } from "./common.js";
import type { VerifyResult } from "./repair.js";
import type { Snapshot, SnapshotReader } from "./snapshots.js";

export type ImageFormat = "varve" | "tar" | "zip" | "oci";

/** An option that the format has no use for is refused. */
export interface ExportOptions extends LongCall {
  /** Default: "varve". The others take one snapshot. */
  format?: ImageFormat;
  /** Replace a file that is neither empty nor an earlier export. It never replaces a directory's content. */
  force?: boolean;
  /** varve: leave out what this snapshot holds. Only a store that has it can import the result. */
  since?: Ref;
  /** varve, oci: false leaves out the snapshots' config. */
  config?: boolean;
  /** tar, zip: only what is below this directory, which becomes the archive's root. */
  subtree?: string;
  /** tar, zip. Default: "files". */
  area?: Area;
  /** tar: of the whole, by default none. oci: of each layer, by default gzip. */
  compression?: "none" | "gzip" | "zstd";
  /** oci: one layer in place of one for each snapshot of the chain. */
  squash?: boolean;
  /** oci: write the layout as a directory, not as a tar of one. */
  directory?: boolean;
  /** oci: the image's name in the layout. Default: "latest". */
  tag?: string;
}

export interface ExportResult {
  format: ImageFormat;
  /** Ids, each parent before its children. */
  snapshots: string[];
  bytes: number;
  /** Paths of a type that the format cannot hold, such as a device in a zip. */
  omitted: string[];
}

/** Caps on each snapshot's view, checked before it is expanded. */
export interface ImportLimits {
  /** Default: 20 million. */
  maxEntries?: number;
  /** Default: 16 TiB. */
  maxBytes?: Size;
}

export interface ImportOptions extends ImportLimits, LongCall {
  /**
   * Default: detected. Name it for a tar of files that others wrote: with `oci-layout` and `index.json` among them, it
   * would be taken for an OCI image.
   */
  format?: Exclude<ImageFormat, "zip">;
  /** Let checkouts apply the setuid bits, file capabilities and devices in it. */
  trusted?: boolean;
  /** tar: the parent of the new snapshot, whose view is the archive's content all the same. */
  parent?: Ref;
  /** tar, oci: of the new snapshot, or of the top layer's. */
  name?: string;
  description?: string;
  labels?: Pairs;
  /** oci: which image of several, by its name, and by `os/architecture[/variant]`. Default: linux on this processor. */
  tag?: string;
  platform?: string;
}

export interface ImportResult {
  format: ImageFormat;
  /** All that the input holds, as the store now has them, each parent before its children. */
  snapshots: Snapshot[];
  /** The ids of those that the store did not have. */
  added: string[];
  storedBytes: number;
}

/** A varve image that is open for reading. */
export interface Image {
  readonly snapshots: SnapshotReader;
  /** Of a thin image: the snapshot that holds the rest. */
  readonly base: { id: string; digest: string } | null;
  /** Reads and checks every byte. */
  verify(options?: LongCall): Promise<VerifyResult>;
  close(): Promise<void>;
}
