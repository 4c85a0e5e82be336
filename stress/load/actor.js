import { rmSync } from "node:fs";
import { join } from "node:path";
import { expectOneOf, imageContent, liveContent } from "../audit.js";
import { Caller } from "../caller.js";
import { edit } from "../edits.js";

/** Removals end below the one number, and outweigh snapshots above the other. */
const [FEW_SNAPSHOTS, MANY_SNAPSHOTS] = [14, 40];
const MIX = { snapshot: 6, revert: 3, fork: 2, copy: 1, remove: 4, export: 2, read: 1, gc: 1, share: 2 };
const ACTIONS = Object.entries(MIX).flatMap(([name, weight]) => Array(weight).fill(name));
const BUSY = ["STORE_BUSY", "WRITER_CONFLICT"];

/** One of the processes, and the user who checks what it is told. If it is killed, another takes its place. */
export class Actor {
  caller = new Caller();
  isCalling = false;
  snapshots = 0;
  #names = 0;

  /** `scene` is what all share: see index.js. */
  constructor(scene, name, ws, random) {
    Object.assign(this, { scene, name, ws, random });
  }

  #newName() {
    return `${this.name}-${++this.#names}`;
  }

  /** Resolves to `{ result }`, `{ killed }`, or `{ refusal }` with one of the codes that are `allowed`. */
  async #call(call, allowed = []) {
    const { scene } = this;
    if (this.caller.killed) {
      await this.caller.kill();
      this.caller = new Caller();
    }
    const sent = performance.now();
    const { result, error, killed } = await this.caller.call(scene.storePath, call, () => {
      this.isCalling = true;
    });
    this.isCalling = false;
    scene.tally.add("calls");
    if (killed === "in flight") scene.tally.add("kills in flight");
    if (killed) await this.caller.kill();
    else if (!error) scene.tally.add(`calls of ${call[0]}`);
    if (!error) return { result, killed };
    // Only a process that stands still may keep another waiting for too long.
    const isExcused = BUSY.includes(error.code) && scene.wasHaltedSince(sent);
    if (!isExcused && !allowed.includes(error.code))
      throw new Error(`${JSON.stringify(call)} failed: ${error.text}`);
    scene.tally.add(`refusals with ${error.code}`);
    return { refusal: error.code, details: error.details };
  }

  /** Makes a call until it has an answer. */
  async #insist(call, allowed) {
    for (;;) {
      const outcome = await this.#call(call, allowed);
      if (!outcome.killed && !BUSY.includes(outcome.refusal)) return outcome;
    }
  }

  /** Makes a call on a snapshot that any other process may be removing. */
  async #callOnAny(callFor) {
    const entry = this.random.pick(this.scene.ledger.kept);
    const outcome = await this.#call(callFor(entry.id), ["SNAPSHOT_NOT_FOUND"]);
    if (outcome.refusal === "SNAPSHOT_NOT_FOUND") this.scene.ledger.notFound(entry.id);
    return { ...outcome, entry, isDone: !outcome.killed && !outcome.refusal };
  }

  /** Undefined if there is none. A call that was killed may have taken it or not. */
  async #takeSnapshot(workspace) {
    const name = this.#newName();
    const { result, killed } = await this.#call(["snapshot", workspace, { name }]);
    if (result) this.snapshots++;
    return killed ? (await this.#insist(["list", { name }])).result[0] : result;
  }

  async snapshot() {
    edit(this.ws, this.random, 1 + this.random.below(8));
    const content = liveContent(this.ws);
    const snapshot = await this.#takeSnapshot(this.ws.name);
    if (snapshot) this.scene.ledger.taken(snapshot, content);
  }

  async revert() {
    edit(this.ws, this.random, this.random.below(4));
    const before = liveContent(this.ws);
    const { entry, isDone, killed } = await this.#callOnAny((id) => ["revert", this.ws.name, id]);
    // Any call that writes waits for its turn, and so for whoever is finishing the revert.
    if (killed) await this.#insist(["setDefault", this.ws.name, null]);
    const allowed = killed ? [before, entry.content] : [isDone ? entry.content : before];
    expectOneOf(liveContent(this.ws), allowed, `A revert to ${entry.id} has left the wrong files`);
    if (!isDone || !this.random.chance(0.3)) return;
    const undo = await this.#call(["undo", this.ws.name]);
    if (undo.killed) await this.#insist(["setDefault", this.ws.name, null]);
    const afterUndo = undo.killed ? [before, entry.content] : [before];
    expectOneOf(liveContent(this.ws), afterUndo, "An undo has left the wrong files");
  }

  async #checkAndDestroy(name, made, content) {
    if (made) expectOneOf(liveContent(made), [content], `The fork ${name} is wrong`);
    await this.#insist(["destroy", name, { discard: true }], ["WORKSPACE_NOT_FOUND"]);
  }

  async fork() {
    const [name, driver] = [this.#newName(), this.random.pick(this.scene.drivers)];
    const { entry, result } = await this.#callOnAny((from) => ["create", { name, from, driver }]);
    await this.#checkAndDestroy(name, result, entry.content);
  }

  async copy() {
    const name = this.#newName();
    const { result } = await this.#call(["fork", this.ws.name, { name }]);
    await this.#checkAndDestroy(name, result, { ...liveContent(this.ws), state: {} });
  }

  async remove() {
    const { ledger } = this.scene;
    if (ledger.kept.length <= FEW_SNAPSHOTS) return;
    const entry = this.random.pick(ledger.kept);
    const call = ["remove", entry.id, { reparent: this.random.chance(0.8) }];
    await ledger.removing(entry, async () => {
      const { killed, refusal } = await this.#call(call, [
        "SNAPSHOT_NOT_FOUND",
        "SNAPSHOT_IN_USE",
        "SNAPSHOT_SHARED",
      ]);
      if (refusal) return refusal === "SNAPSHOT_NOT_FOUND" ? "not found" : "refused";
      return killed ? "killed" : "removed";
    });
  }

  async export() {
    const file = join(this.scene.root, this.#newName());
    const { entry, isDone } = await this.#callOnAny((id) => ["export", [id], file]);
    if (isDone)
      expectOneOf(await imageContent(file, entry.id), [entry.content], `The image of ${entry.id} is wrong`);
    rmSync(file, { force: true });
  }

  async read() {
    const { entry, result } = await this.#callOnAny((id) => ["read", id]);
    if (result) expectOneOf(result, [entry.content], `The view of ${entry.id} is wrong`);
  }

  async gc() {
    await this.#call(["gc", { thorough: this.random.chance(0.5) }]);
  }

  /** All revert one workspace and take snapshots of it. Each must be of one whole target, never of a mixture. */
  async share() {
    const { shared, sharedTargets, ledger } = this.scene;
    await this.#call(["revert", shared.name, this.random.pick(sharedTargets).id]);
    const snapshot = await this.#takeSnapshot(shared.name);
    if (!snapshot) return;
    const { result } = await this.#insist(["read", snapshot.id]);
    const contents = sharedTargets.map(({ content }) => content);
    ledger.taken(snapshot, contents[expectOneOf(result, contents, "A snapshot has caught a revert halfway")]);
  }

  async act() {
    const isCrowded = this.scene.ledger.kept.length > MANY_SNAPSHOTS && this.random.chance(0.5);
    await this[isCrowded ? "remove" : this.random.pick(ACTIONS)]();
  }
}
