import type { Area, LongCall, Pairs, Ref, Size } from "./common.js";
import type { VerifyResult } from "./repair.js";
import type { Snapshot, SnapshotReader } from "./snapshots.js";
import type { CreateWorkspaceOptions, WorkspaceInfo } from "./workspaces.js";

export type ImageFormat = "varve" | "tar" | "zip" | "oci";

/**
 * An option that does not apply to the format is refused. A prefix such as "tar:" names the formats that take it.
 *
 * A varve image carries each snapshot's metadata and the ids of its nearest 256 ancestors, but no template and no
 * trust. Without a key, an unchanged store gives the same bytes each time. Only its owner can read the file. An
 * export that no host could import is refused.
 */
export interface ExportOptions extends LongCall {
  /** Default: "varve". The other formats take only one snapshot. */
  format?: ImageFormat;
  /**
   * Replace a file that is neither empty nor an earlier export. It never replaces a directory's content. An earlier
   * tar, zip or OCI export is known by the xattr `user.varve.export`, so it needs this too if it was edited or has
   * no xattrs.
   */
  force?: boolean;
  /** varve: leave out the content of this snapshot. Only a store that has this snapshot can import the result. */
  since?: Ref;
  /** varve: add the snapshots' ancestors, and the settings and selections of the last ref's workspace. */
  history?: boolean;
  /** varve: encrypt the image for a key from `generateKey` or a passphrase, or for each of several. */
  key?: string | readonly string[];
  /** varve, oci: false leaves out the snapshots' config. */
  config?: boolean;
  /** tar, zip: only what is below this directory, which becomes the archive's root. */
  subtree?: string;
  /** tar, zip. Default: "files". */
  area?: Area;
  /** tar: compresses the whole archive (default: none). oci: compresses each layer (default: gzip). */
  compression?: "none" | "gzip" | "zstd";
  /** oci: write a single layer instead of one for each snapshot in the chain. */
  squash?: boolean;
  /** oci: write the layout as a directory instead of a tar file. */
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

/**
 * What an OCI image says of itself, without its layers and their history. An import keeps it as it is in the image,
 * and an export writes it back.
 */
export type OciConfig = {
  architecture?: string;
  os?: string;
  variant?: string;
  created?: string;
  author?: string;
  /** Docker writes null for some fields that it does not set. */
  config?: {
    User?: string;
    Env?: string[] | null;
    Entrypoint?: string[] | null;
    Cmd?: string[] | null;
    WorkingDir?: string;
    Labels?: Pairs | null;
    ExposedPorts?: Record<string, Record<string, never>> | null;
    Volumes?: Record<string, Record<string, never>> | null;
    StopSignal?: string;
  } | null;
};

/** Limits on each snapshot, checked before its content is expanded. */
export interface ImportLimits {
  /** Default: 20 million. */
  maxEntries?: number;
  /** Default: 16 TiB. */
  maxBytes?: Size;
}

/**
 * The workspace that an import or a pull makes, in a missing or empty directory. Without a history it is a fork of
 * the snapshot. With one, it continues the workspace that the ref named, or else the one that took the snapshot:
 *
 * - It owns that workspace's snapshots, except those that the store already has for a workspace that still exists.
 * - It has the same default, `labels`, `config`, `exclude`, `maxFileSize` and `requireStopped`, unless these
 *   options replace them. The origin stays if it is an ancestor.
 * - A relative `ignoreFile` stays too. The rules of one that is not in the snapshot become excludes.
 * - No other setting travels, since the input is untrusted.
 */
export type NewWorkspaceOptions = Omit<CreateWorkspaceOptions, "from" | keyof LongCall>;

export interface ImportOptions extends ImportLimits, LongCall {
  /** Also make a workspace, at this path or with these options. It owns the snapshots of a history. */
  to?: string | NewWorkspaceOptions;
  /** The key or passphrase of an encrypted image. With one, any other input is refused. */
  key?: string;
  /**
   * Default: detected. Set it for a tar of untrusted files: one that contains `oci-layout` and `index.json`, or
   * Docker's `manifest.json`, would be detected as an OCI image.
   */
  format?: ImageFormat;
  /**
   * Let checkouts apply the imported setuid bits, file capabilities and devices. Without it they stay in the
   * snapshot and its descendants, unapplied. Importing again with it grants trust.
   */
  trusted?: boolean;
  /** tar, zip: the parent of the new snapshot. The new snapshot still has exactly the archive's content. */
  parent?: Ref;
  /** tar, zip, oci: the name of the new snapshot, or of the top layer's snapshot. */
  name?: string;
  description?: string;
  labels?: Pairs;
  /**
   * oci: `tag` and `platform` (`os/architecture[/variant]`) choose among several images. Default: linux on this
   * processor.
   */
  tag?: string;
  platform?: string;
}

export interface ImportResult {
  format: ImageFormat;
  /**
   * Every snapshot in the input, as the store now has it, each parent before its children. One that the store
   * already had keeps its own metadata.
   */
  snapshots: Snapshot[];
  /** The ids of the snapshots that were new to the store. */
  added: string[];
  storedBytes: number;
  /** Set for a tar without its end blocks. Some programs write none, but it may have been cut between two members. */
  missingEnd?: true;
  /**
   * A path in the input with a device, a setuid or setgid bit, or a `security` or `trusted` xattr, if there is one.
   * Checkouts restore those only from a trusted snapshot.
   */
  privileged?: { path: string; area: Area };
  /** With `to`. */
  workspace?: WorkspaceInfo;
}

export interface OpenImageOptions {
  /** The key or passphrase of an encrypted image. With one, a plain image is refused. */
  key?: string;
}

/** A varve image that is open for reading. */
export interface Image extends AsyncDisposable {
  readonly snapshots: SnapshotReader;
  /** For a thin image (one exported with `since`): the snapshot that holds the rest of the content. */
  readonly base: { id: string; digest: string } | null;
  /** Reads and checks every byte. */
  verify(options?: LongCall): Promise<VerifyResult>;
  close(): Promise<void>;
}
