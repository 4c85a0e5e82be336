/** What a store should hold, kept in the plainest way. It shares no code with the library. */
import { isDeepStrictEqual } from "node:util";
import { Copies, seenAt } from "./copies.js";
import { compose, difference, kindOf, listChanges } from "./layers.js";

export const UNDO_LIMIT = 3;
export const AREAS = ["files", "state"];

const same = (a, b) => AREAS.every((area) => isDeepStrictEqual(a[area].entries, b[area].entries));
const isUnrecovered = ({ unsaved, restored }) => unsaved && !restored;

export class Oracle {
  /** `{ id, name, parent, takenBy, content, layers }`, oldest first. */
  snapshots = [];
  /** `{ id, content, active, default, origin, running, paused, ring }`. Selections are snapshots, or null. */
  workspaces = [];
  template = null;

  constructor(root) {
    this.copies = new Copies(root);
    this.nothing = { files: this.copies.empty, state: this.copies.empty };
  }

  viewOf(snapshot) {
    return snapshot?.content ?? this.nothing;
  }

  liveLayers({ active, content }) {
    const layerOf = (area) => difference(this.viewOf(active)[area].entries, content[area].entries);
    return { files: layerOf("files"), state: layerOf("state") };
  }

  /** The id of the nearest snapshot of a chain that added or changed the path. */
  supplier(snapshot, path) {
    const change = snapshot.layers.files.get(path);
    return change && kindOf(change) ? snapshot.id : this.supplier(snapshot.parent, path);
  }

  addWorkspace(id, content, origin) {
    const selections = { active: origin, default: null, origin };
    this.workspaces.push({ id, content, ...selections, running: false, paused: false, ring: [] });
  }

  hasNothingToSave(ws) {
    return !ws.active && same(ws.content, this.nothing);
  }

  snapshot(ws, id, name = null) {
    ws.active = { id, name, parent: ws.active, takenBy: ws.id, content: ws.content, layers: this.liveLayers(ws) };
    this.snapshots.push(ws.active);
    if (ws.ring[0]) ws.ring[0].snapshotSince = true;
  }

  /** A revert, or with `undoing` an undo. */
  restore(ws, { content, active, path, undoing }) {
    const { ring } = ws;
    const base = this.viewOf(ws.active);
    const old = { active: ws.active, content: ws.content };
    if (path === undefined) Object.assign(ws, { content, active });
    else ws.content = { ...ws.content, files: this.copies.grafted(ws.content.files, content.files, path) };

    const seen =
      path === undefined
        ? old.content
        : { files: seenAt(base.files, old.content.files, content.files, path), state: base.state };
    const unsaved = !same(seen, base);
    const hidesWork = ring[0] && isUnrecovered(ring[0]) && !ring[0].snapshotSince;
    const givesItBack = (point) => same(point.seen, seen) && [undefined, path].includes(point.path);
    const isWanted = undoing ? unsaved && !ring.some(givesItBack) : unsaved || path !== undefined || !hidesWork;
    const changed = old.active !== ws.active || !same(old.content, ws.content);
    if (changed && isWanted)
      ring.unshift({ content: old.content, seen, active: old.active, path, unsaved, restored: false });
    if (undoing) undoing.restored = true;
    if (ring.length <= UNDO_LIMIT) return;
    const victim = [({ unsaved }) => !unsaved, ({ restored }) => restored, () => true]
      .map((isSpare) => ring.findLastIndex(isSpare))
      .find((index) => index >= 0);
    ring.splice(victim, 1);
  }

  revert(ws, target, path) {
    this.restore(ws, { content: this.viewOf(target), active: target, path });
  }

  wouldLoseWork(ws, areas) {
    const layers = this.liveLayers(ws);
    const hasWork = (area) =>
      Object.keys(ws.content[area].entries).length > 0 && listChanges(layers[area]).length > 0;
    return ws.paused || areas.some(hasWork);
  }

  childrenOf(snapshot) {
    return this.snapshots.filter(({ parent }) => parent === snapshot);
  }

  subtreeOf(snapshot) {
    return [snapshot, ...this.childrenOf(snapshot).flatMap((child) => this.subtreeOf(child))];
  }

  #isHeld(snapshot, bulk) {
    const holds = (ws) => {
      const inUse = ws.running || ws.paused;
      return (
        ws.default === snapshot || (ws.active === snapshot && (inUse || bulk)) || (ws.origin === snapshot && inUse)
      );
    };
    return this.template === snapshot || this.workspaces.some(holds);
  }

  /** Returns the outcome, or the code of the refusal. */
  remove(snapshot, { reparent, recursive, bulk = recursive, dryRun }) {
    const going = recursive ? this.subtreeOf(snapshot) : [snapshot];
    if (going.some((each) => this.#isHeld(each, bulk))) return "SNAPSHOT_IN_USE";
    const children = recursive ? [] : this.childrenOf(snapshot);
    const dependants = children.length + this.workspaces.filter(({ active }) => active === snapshot).length;
    if (dependants > 1 && !reparent) return "SNAPSHOT_SHARED";
    if (!dryRun) for (const each of going.reverse()) this.#merge(each);
    if (dependants === 1) return children.length === 1 ? "merged-into-child" : "merged-into-live";
    return dependants === 0 ? "deleted" : "reparented";
  }

  #merge(snapshot) {
    for (const child of this.childrenOf(snapshot)) {
      child.parent = snapshot.parent;
      for (const area of AREAS) child.layers[area] = compose(snapshot.layers[area], child.layers[area]);
    }
    for (const ws of this.workspaces) {
      if (ws.origin === snapshot) ws.origin = null;
      for (const resting of [ws, ...ws.ring]) if (resting.active === snapshot) resting.active = snapshot.parent;
    }
    this.snapshots = this.snapshots.filter((other) => other !== snapshot);
  }

  /** Removes what the guards allow, newest first, and returns the ids of those that went. */
  removeAll(isWanted) {
    const candidates = this.snapshots.filter(isWanted).reverse();
    return candidates
      .filter((each) => !this.remove(each, { bulk: true }).startsWith("SNAPSHOT_"))
      .map(({ id }) => id);
  }

  prune(keepLast) {
    const rank = (snapshot) =>
      this.snapshots
        .filter(({ takenBy }) => takenBy === snapshot.takenBy)
        .reverse()
        .indexOf(snapshot);
    return this.removeAll((snapshot) => snapshot.name === null && rank(snapshot) >= keepLast).reverse();
  }
}
