import * as check from "../api/check.js";
import type { Ref } from "../api/common.js";
import type {
  RemoveOptions,
  RemoveResult,
  Snapshot,
  SnapshotEdit,
  Snapshots,
  Template,
  Templates,
} from "../api/snapshots.js";
import { invalid, quote, VarveError } from "../errors.js";
import { transaction } from "../store/context.js";
import { withReserve } from "../store/reserve.js";
import { copyTemplates } from "../store/selections.js";
import type { Storage } from "../store/storage.js";
import { GraphReader } from "./reader.js";
import { resolveRef } from "./refs.js";
import { removeSnapshot } from "./remove.js";
import { describeStored } from "./stats.js";
import { storeGraph } from "./store-graph.js";

export const editSnapshot = transaction(
  "editSnapshot",
  ({ catalog }, { ref, edit }: { ref: Ref; edit: SnapshotEdit }) => {
    const old = resolveRef(catalog, ref);
    const { name = old.name, description = old.description, labels = old.labels } = edit;
    const row = { ...old, name, description, labels };
    catalog.snapshots.update(row);
    return row;
  },
);

export const setTemplate = transaction(
  "setTemplate",
  ({ catalog }, { name, ref }: { name: string; ref: Ref }): Template => {
    const template = { name, snapshot: resolveRef(catalog, ref).id };
    catalog.snapshots.setTemplate(template);
    return template;
  },
);

export const removeTemplate = transaction("removeTemplate", ({ catalog }, name: string): Template => {
  const snapshot = catalog.snapshots.template(name);
  if (snapshot === undefined) {
    throw new VarveError(
      "SNAPSHOT_NOT_FOUND",
      `There is no template ${quote(name)}. List the templates to see their names.`,
      { ref: name },
    );
  }
  catalog.snapshots.deleteTemplate(name);
  return { name, snapshot };
});

export class StoreSnapshots extends GraphReader implements Snapshots {
  readonly #storage: Storage;

  constructor(storage: Storage) {
    super(storeGraph(storage), storage.gate);
    this.#storage = storage;
  }

  update(ref: Ref, edit: SnapshotEdit): Promise<Snapshot> {
    return this.#storage.change(async () => {
      check.ref(ref, "ref");
      check.options(edit, {
        name: check.orNull(check.name),
        description: check.orNull(check.text),
        labels: check.pairs,
      });
      return describeStored(this.#storage, await this.#storage.transact(editSnapshot, { ref, edit: { ...edit } }));
    });
  }

  remove(ref: Ref, options: RemoveOptions = {}): Promise<RemoveResult> {
    const work = (): Promise<RemoveResult> => {
      check.options(options, {
        ...check.LONG_CALL,
        reparent: check.flag,
        recursive: check.flag,
        dryRun: check.flag,
      });
      const { reparent, recursive } = options;
      if (reparent && recursive)
        throw invalid("reparent keeps the descendants and recursive removes them. Choose one.");
      return removeSnapshot(
        this.#storage,
        { id: resolveRef(this.#storage.catalog, ref).id, reparent, recursive },
        options,
      );
    };
    return options?.dryRun === true ? this.#storage.gate.call(work) : this.#storage.change(work);
  }
}

export function storeTemplates(storage: Storage): Templates {
  const copied = (template: Template): Promise<Template> => copyTemplates(storage).then(() => template);
  return {
    set: (name, ref) =>
      storage.change(() => {
        check.name(name, "name");
        check.ref(ref, "ref");
        return storage.transact(setTemplate, { name, ref }).then(copied);
      }),
    list: (filter?: never) =>
      storage.gate.call(() => {
        check.noOptions(filter);
        return storage.catalog.snapshots.templates();
      }),
    remove: (name) =>
      storage.change(() => {
        check.text(name, "name");
        return withReserve(storage, () => storage.transact(removeTemplate, name)).then(copied);
      }),
  };
}
