/** Restores templates, defaults and pauses to a rebuilt catalog, from their copies in the store. */
import type { Template } from "../api/snapshots.js";
import { quote } from "../errors.js";
import { rootsOf } from "../layers/entry-codec.js";
import type { WorkspaceRow } from "../store/catalog/workspaces.js";
import type { Context } from "../store/context.js";
import { readCopy, selectionsFile, templatesFile } from "../store/selections.js";

function isPause(value: unknown): value is NonNullable<WorkspaceRow["pause"]> {
  try {
    const pause = value as NonNullable<WorkspaceRow["pause"]>;
    rootsOf(pause);
    return [pause.exclude, pause.ignored, pause.skipped].every(Array.isArray) && typeof pause.boot === "string";
  } catch {
    return false;
  }
}

/** The pause that a workspace's copy has, if that is readable. */
export function copiedPause({ layout }: Context, workspace: string): WorkspaceRow["pause"] {
  const pause = readCopy(selectionsFile(layout, workspace))?.pause;
  return isPause(pause) ? pause : null;
}

/** Adds the templates that the catalog lacks, and yields notes on those that are lost. */
export function* restoreTemplates({ layout, catalog: { snapshots } }: Context): Generator<string> {
  const { templates } = readCopy(templatesFile(layout)) ?? { templates: [] };
  if (!Array.isArray(templates)) return yield "The copy of the templates cannot be read. Set them again.";
  for (const each of templates) {
    const { name, snapshot } = { ...each } as Template;
    if (typeof name !== "string" || snapshots.template(name) !== undefined) continue;
    if (snapshots.get(String(snapshot))) snapshots.setTemplate({ name, snapshot });
    else yield `The template ${quote(name)} was left out, because its snapshot is gone.`;
  }
}

/** Gives a workspace that was found again its default and its pause, and yields notes on what is lost. */
export function* restoreSelections(context: Context, id: string, pause: WorkspaceRow["pause"]): Generator<string> {
  const { snapshots, workspaces } = context.catalog;
  const [copy, row] = [readCopy(selectionsFile(context.layout, id)), workspaces.get(id)];
  if (!copy || !row) return;
  const selected = snapshots.get(String(copy.default))?.id ?? null;
  workspaces.save({ ...row, default: selected, pause });
  if (selected !== copy.default) yield `The default of the workspace ${quote(row.name)} could not be restored.`;
  if (!pause && copy.pause !== null) yield `The pause of the workspace ${quote(row.name)} could not be restored.`;
}
