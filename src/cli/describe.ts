/** Formats snapshots and workspaces for the terminal. */

import {
  bytes,
  counted,
  duration,
  localTime,
  mention,
  number,
  quoted,
  shortened,
  shortId,
  shown,
  shownPairs,
  toJson,
} from "../display/text.js";
import type { RetentionPolicy, Run, Snapshot, SnapshotReader, WorkspaceInfo } from "../index.js";
import { parseAge, parseSize } from "../index.js";
import { summarise } from "./diff/listing.js";
import { style } from "./terminal/style.js";
import { fields } from "./terminal/table.js";

const MAX_DESCRIPTION = 60;

/** Names a snapshot by its id for use in a sentence, or returns `none` if the id is null. */
export async function mentionId(snapshots: SnapshotReader, id: string | null, none = "none"): Promise<string> {
  return id === null ? none : mention(await snapshots.get(id));
}

export function contentOf({ stats }: Snapshot): string {
  const state = stats.stateBytes > 0 ? `, and ${bytes(stats.stateBytes)} of state` : "";
  return `${counted(stats.files, "file")}, ${bytes(stats.bytes)}${state}`;
}

/** Formats the counts of added, modified and deleted paths, as in "+4 ~2 -1". */
export function layerCounts({ added, modified, deleted }: Snapshot["stats"]): string {
  const counts = [
    added && `+${number(added)}`,
    modified && `~${number(modified)}`,
    deleted && `-${number(deleted)}`,
  ];
  return counts.filter(Boolean).join(" ");
}

/** The id and any name, for the start of a line. */
export function snapshotTitle({ id, name }: Snapshot, paintId = style.yellow): string {
  return `${paintId(shortId(id))}${name === null ? "" : ` ${shown(name)}`}`;
}

/** The labels and the start of the description, for the end of a line. */
export function snapshotNotes({ labels, description }: Snapshot): string {
  const parts = [style.dim(shownPairs(labels)), description && quoted(shortened(description, MAX_DESCRIPTION))];
  return parts.filter(Boolean).join(" ");
}

function sharedFields(of: Snapshot | WorkspaceInfo): Record<string, string | false> {
  return {
    Labels: shownPairs(of.labels),
    Compat: shownPairs(of.compat),
    Config: of.config !== null && toJson(of.config),
    Excludes: of.exclude.map(shown).join("  "),
    "Max file size": of.maxFileSize !== null && bytes(of.maxFileSize),
  };
}

export async function describeSnapshot(snapshots: SnapshotReader, snapshot: Snapshot): Promise<Generator<string>> {
  return fields({
    Id: snapshot.id,
    Name: snapshot.name && shown(snapshot.name),
    Description: snapshot.description && shown(snapshot.description),
    Taken: localTime(snapshot.createdAt),
    Parent: await mentionId(snapshots, snapshot.parent),
    Holds: contentOf(snapshot),
    Layer: summarise(snapshot.stats) || "no changes",
    Digest: snapshot.digest,
    ...sharedFields(snapshot),
  });
}

export function describeRetention(policy: RetentionPolicy): string {
  const { keepLast, keepWithin, keepHourly, keepDaily, maxBytes, labels = {} } = policy;
  const rules = [
    keepLast && `the last ${number(keepLast)}`,
    keepWithin && `all of the last ${duration(parseAge(keepWithin))}`,
    keepHourly && `${number(keepHourly)} hourly`,
    keepDaily && `${number(keepDaily)} daily`,
    maxBytes !== undefined && `up to ${bytes(parseSize(maxBytes))}`,
  ];
  const scope = shownPairs(labels) && ` with ${shownPairs(labels)}`;
  return `of unnamed snapshots${scope}, keep ${rules.filter(Boolean).join(", ")}`;
}

function* overlayNotes({ mounted, capabilities }: WorkspaceInfo): Generator<string> {
  if (!mounted) yield "not mounted";
  if (!capabilities.renamesDirectories) yield "copies directories to rename them";
  if (!capabilities.keepsHardLinks) yield "splits hard links on write";
}

export async function describeWorkspace(
  snapshots: SnapshotReader,
  info: WorkspaceInfo,
  runs: Run[],
): Promise<Generator<string>> {
  return fields({
    Name: shown(info.name),
    Id: info.id,
    Path: shown(info.path),
    State: shown(info.statePath),
    Driver: info.mounted !== null && [info.driver, ...overlayNotes(info)].join(", "),
    Created: localTime(info.createdAt),
    Status: info.status,
    Runs: runs.map(({ pid, startedAt }) => `process ${pid} since ${localTime(startedAt)}`).join(", "),
    Active: await mentionId(snapshots, info.active),
    Default: await mentionId(snapshots, info.default),
    Origin: await mentionId(snapshots, info.origin, ""),
    ...sharedFields(info),
    "Ignore file": info.ignoreFile && shown(info.ignoreFile),
    "Require stopped": info.requireStopped && "yes",
    "Auto-delete": info.autoDelete && `to ${info.autoDelete}`,
    Retention: info.retention && describeRetention(info.retention),
    "Undo points": `the last ${info.undoLimit}, for ${duration(info.undoMaxAge)}`,
  });
}
