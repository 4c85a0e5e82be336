import { expectOneOf, savedContent } from "../audit.js";

/** What the processes were told about snapshots. Everything that they are told later must agree with it. */
export class Ledger {
  /** By id: `{ id, parent, content, removers, fate }`. Its fate is "kept", "removed", or after a kill "unknown". */
  #entries = new Map();
  /** Those that are kept. */
  kept = [];

  taken({ id, parent }, content) {
    if (this.#entries.has(id)) throw new Error(`The id ${id} was given twice.`);
    const entry = { id, parent, content, removers: 0, fate: "kept" };
    this.#entries.set(id, entry);
    this.kept.push(entry);
  }

  /** Lets `remove` try. It resolves to "removed", "refused", "not found" or "killed". */
  async removing(entry, remove) {
    entry.removers++;
    const answer = await remove().finally(() => entry.removers--);
    if (answer === "not found") this.notFound(entry.id);
    if (answer === "removed" && entry.fate === "removed") throw new Error(`Two calls have removed ${entry.id}.`);
    if (answer === "removed" || (answer === "killed" && entry.fate === "kept")) {
      entry.fate = answer === "removed" ? "removed" : "unknown";
      this.kept = this.kept.filter((other) => other !== entry);
      // Calls in flight hold it themselves, and ten minutes of contents would fill the memory.
      if (answer === "removed") this.#entries.set(entry.id, { ...entry, content: undefined });
    }
  }

  notFound(id) {
    const { removers, fate } = this.#entries.get(id);
    if (fate === "kept" && removers === 0) throw new Error(`The snapshot ${id} is lost: nobody has removed it.`);
  }

  /** The store must hold what is kept, as it was taken, under the nearest of its ancestors that are left. */
  async audit(store) {
    const found = new Map((await store.snapshots.list()).map((snapshot) => [snapshot.id, snapshot]));
    for (const entry of this.kept) if (!found.has(entry.id)) this.notFound(entry.id);
    const nearestLeft = (id) => {
      let at = id;
      while (at !== null && !found.has(at)) at = this.#entries.get(at).parent;
      return at;
    };
    for (const { id, parent } of found.values()) {
      const entry = this.#entries.get(id);
      if (!entry || entry.fate === "removed") throw new Error(`The snapshot ${id} should not be there.`);
      expectOneOf(await savedContent(store, id), [entry.content], `The snapshot ${id} is not what was saved`);
      if (parent !== nearestLeft(entry.parent)) throw new Error(`The snapshot ${id} has the wrong parent.`);
    }
  }
}
