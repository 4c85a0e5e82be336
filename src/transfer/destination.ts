/** The option `to` of a pull or an import: a workspace that appears together with the incoming snapshots. */
import * as check from "../api/check.js";
import type { ImportOptions, ImportResult, NewWorkspaceOptions } from "../api/images.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import type { WriteSession } from "../store/packs/write-session.js";
import type { Storage } from "../store/storage.js";
import { commitThrough } from "../workspace/commit.js";
import { type Arriving, checkDestination, create } from "../workspace/create/create.js";
import { CREATE_OPTIONS, createWorkspace, specFrom } from "../workspace/create/origins.js";
import { describeWorkspace } from "../workspace/describe.js";
import { commitSnapshots, existing } from "./commit.js";
import { type SnapshotManifest, toRecord } from "./manifest.js";
import type { AuditResult } from "./staged-objects.js";
import type { WorkspaceManifest } from "./workspace-manifest.js";

export const destination: check.Check = (value, name) => {
  if (typeof value === "string") return check.pathOnHost(value, name);
  check.rule("a path, or the options of a new workspace", () => typeof value === "object" && value !== null)(
    value,
    name,
  );
  check.options(value as NewWorkspaceOptions, CREATE_OPTIONS);
};

function optionsOf(to: string | NewWorkspaceOptions): NewWorkspaceOptions {
  return typeof to === "string" ? { path: to } : to;
}

export interface Incoming {
  /** Parents come first. */
  snapshots: SnapshotManifest[];
  /** The one that becomes active. */
  tip: SnapshotManifest;
  /** Undefined if no history was sent, and null if its workspace is not known. */
  workspace: WorkspaceManifest | null | undefined;
}

/** Must put the snapshots' objects in the catalog, and audit them before any file is written. */
export type WhileStoring = (...write: Parameters<Arriving["whileStoring"]>) => Promise<AuditResult>;

/** A label that names a workspace of this store could pass the new one off as its fork, which agent tools apply. */
function settingsOf(
  { catalog }: Storage,
  workspace: Incoming["workspace"],
  { trusted }: ImportOptions,
): WorkspaceManifest["settings"] | undefined {
  if (!workspace || trusted) return workspace?.settings;
  const labels = Object.entries(workspace.settings.labels).filter(([, value]) => !catalog.workspaces.get(value));
  return { ...workspace.settings, labels: Object.fromEntries(labels) };
}

export async function receiveAsWorkspace(
  storage: Storage,
  session: WriteSession,
  { snapshots, tip, workspace }: Incoming,
  whileStoring: WhileStoring,
  options: ImportOptions & { to: string | NewWorkspaceOptions },
): Promise<ImportResult> {
  const own = existing(storage.catalog, tip);
  const snapshot = { ...(own ?? toRecord(tip, null, false)), trusted: options.trusted || (own?.trusted ?? false) };
  // Any other id could select a snapshot of this store that the sender has no part in.
  const ifIncoming = (id: string | null = null): string | null =>
    snapshots.some((each) => each.id === id) ? id : null;
  const source = workspace === undefined ? undefined : (workspace?.id ?? tip.workspace);
  const owner = {
    active: tip.id,
    default: ifIncoming(workspace?.default),
    origin: ifIncoming(workspace?.origin),
    owned: new Set(snapshots.filter((each) => each.workspace === source).map(({ id }) => id)),
  };
  let result!: ImportResult;
  let findings!: AuditResult;
  const arriving: Arriving = {
    whileStoring: async (write) => {
      findings = await whileStoring(write);
    },
    commit: (whole) =>
      commitThrough(storage, whole, async (commit) => {
        result = await commitSnapshots(storage, session, storage.objects, snapshots, options, { ...owner, commit });
        return storage.catalog.workspaces.get(commit.id) as WorkspaceRow;
      }),
  };
  const spec = specFrom(snapshot, optionsOf(options.to), settingsOf(storage, workspace, options));
  const row = await create(storage, { ...spec, arriving }, options);
  return { ...result, ...findings, workspace: describeWorkspace(storage, row) };
}

/** An archive has no history, so its workspace is a fork of its last snapshot, which stays if that fork fails. */
export async function asFork(
  storage: Storage,
  options: ImportOptions,
  read: () => Promise<ImportResult>,
): Promise<ImportResult> {
  const { to, signal, onProgress } = options;
  if (to === undefined) return read();
  await checkDestination(storage, optionsOf(to));
  const result = await read();
  const row = await createWorkspace(storage, {
    ...optionsOf(to),
    from: result.snapshots.at(-1)?.id,
    signal,
    onProgress,
  });
  return { ...result, workspace: describeWorkspace(storage, row) };
}
