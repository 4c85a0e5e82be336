/** An apply is a restore whose target is the live files merged with a snapshot's changes. */

import type { ApplyOptions, ApplyResult } from "../../api/apply.js";
import type { Ref } from "../../api/common.js";
import type { RevertResult } from "../../api/workspaces.js";
import { invalid, VarveError } from "../../errors.js";
import { parsePath, ROOT } from "../../layers/encoding/paths.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Storage } from "../../store/storage.js";
import { checkStatus } from "../../store/workspaces/status.js";
import { holdAll, holding } from "../../tree/holds.js";
import { type Base, isSnapshot } from "../../tree/merge-base.js";
import { resolveRef } from "../../tree/refs.js";
import { activeOf } from "../directories.js";
import { savedIn } from "../restore/plan.js";
import type { RestoreRequest } from "../restore/request.js";
import { restore } from "../restore/restore.js";
import { type Bases, chooseBases } from "./base.js";
import { applyConflict, describeConflict } from "./conflicts.js";
import { mergeInto, type Outcome } from "./destination.js";

export function apply(storage: Storage, row: WorkspaceRow, ref: Ref, options: ApplyOptions): Promise<ApplyResult> {
  const { catalog, context } = storage;
  const { onConflict = "fail" } = options;
  checkStatus(context, row, "apply");
  if (options.paths?.length === 0)
    throw invalid("paths is empty. Name a path, or leave it out to apply everything.");
  const named = options.paths?.map(parsePath);
  const paths = named?.includes(ROOT) ? undefined : named;

  return holding(
    storage,
    "revert",
    () => resolveRef(catalog, ref, row),
    (theirs) => {
      let bases: Bases;
      const find = () => {
        bases = catalog.sql.read(() => chooseBases(storage, row, theirs, paths, options.base));
        return bases.regions.flatMap(([, base]) =>
          base && !(base instanceof Error) && isSnapshot(base) ? base : [],
        );
      };
      return holdAll(storage, find, async () => {
        const { regions, vectorAfter } = bases;
        const [first, now] = [regions[0]?.[1] as Base | undefined, Date.now()];
        const base = (first && (isSnapshot(first) ? first.id : first.origin)) ?? null;
        let outcome: Outcome;
        const request: RestoreRequest = {
          to: {
            saved: savedIn(activeOf(storage, row)),
            active: row.active,
            paths: null,
            state: false,
            touch: false,
          },
          savesUndoPoint: true,
          applies: {
            snapshot: theirs.id,
            async merge(current) {
              outcome = await mergeInto(storage, row, { theirs, regions, paths, onConflict, now }, current);
              if (onConflict === "fail" && outcome.conflicts.length > 0)
                throw applyConflict(theirs, base, outcome.conflicts);
              if (!outcome.isStored && !options.dryRun) await current.commit();
              return { saved: outcome.saved, vector: vectorAfter(outcome.pending) };
            },
          },
        };
        const complete = (result: RevertResult): ApplyResult => ({
          ...result,
          kept: [...outcome.kept, ...result.kept],
          snapshot: theirs.id,
          base,
          conflicts: outcome.conflicts.map(describeConflict),
        });
        try {
          return complete(await restore(storage, row, request, options));
        } catch (error) {
          // A `thaw` hook fails after the apply is complete, so its error carries the result.
          if (error instanceof VarveError && error.details.result)
            error.details.result = complete(error.details.result as RevertResult);
          throw error;
        }
      });
    },
  );
}
