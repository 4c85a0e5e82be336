/** Reverts beside a writer. */
import { deepStrictEqual } from "node:assert";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { checkCopy } from "./copies.js";
import { withWriter } from "./writer.js";

const SAVED_NOTES = "saved";

const notesIn = (directory) => readFileSync(join(directory, "notes"), "utf8");

/** Files that no writer touches. Restoring the many small ones keeps a revert busy while the writer goes on. */
export function prepareBystanders(directory, { bystanders }) {
  writeFileSync(join(directory, "notes"), SAVED_NOTES);
  mkdirSync(join(directory, "vendor"));
  for (let index = 0; index < bystanders; index++) writeFileSync(join(directory, `vendor/${index}`), `${index}`);
}

function editBystanders(directory, notes) {
  writeFileSync(join(directory, "notes"), notes);
  rmSync(join(directory, "vendor"), { recursive: true, force: true });
}

/** Each of the lines from `first` to `last` must be among those `found`. */
export function expectLines(found, first, last, where) {
  const there = new Set(found);
  const all = Array.from({ length: last - first + 1 }, (_, index) => first + index);
  const lost = all.filter((number) => !there.has(number));
  if (lost.length > 0) throw new Error(`${lost.length} of ${all.length} lines are not ${where}.`);
}

async function revertOnce({ kind, settings, base }, ws, writer, notes) {
  editBystanders(ws.path, notes);
  await ws.revert(base);
  const { steps, gapMs } = await writer.report();
  if (notesIn(ws.path) !== SAVED_NOTES || readdirSync(join(ws.path, "vendor")).length !== settings.bystanders)
    throw new Error("The revert has not restored the other files.");
  if (kind.linesIn) {
    const later = await writer.report();
    expectLines(kind.linesIn(ws.path), steps + 1, later.steps, "at the log's path after the revert");
  }
  return { notes, gapMs };
}

/** No revert may have left anything that blocks a snapshot, or that takes new work away at the next call. */
async function expectSettled(ws) {
  writeFileSync(join(ws.path, "later.c"), "new work");
  await ws.info();
  await ws.snapshot();
  if (!existsSync(join(ws.path, "later.c"))) throw new Error("A file that was made after the reverts is gone.");
}

/** The notes and the lines that are in the workspace, or that some undo gives back. */
async function gatherByUndoing(kind, ws) {
  const [notes, lines] = [new Set(), new Set()];
  const gather = () => {
    notes.add(notesIn(ws.path));
    for (const number of kind.linesIn?.(ws.path) ?? []) lines.add(number);
  };
  gather();
  for (const { id } of await ws.undoPoints()) await ws.undo({ id }).then(gather);
  return { notes, lines };
}

export async function reverts(scene, ws, count, result) {
  const { kind, settings } = scene;
  const done = [];
  const { steps } = await withWriter(kind, ws.path, settings, async (writer) => {
    for (let turn = 0; turn < count; turn++) {
      await writer.report();
      const revert = await result.attempt(() => revertOnce(scene, ws, writer, `edit ${turn}`));
      if (revert) done.push(revert);
    }
    await result.attempt(() => expectSettled(ws));
  });
  const { notes, lines } = await gatherByUndoing(kind, ws);
  if (kind.linesIn) await result.attempt(() => expectLines(lines, 1, steps, "in the workspace or an undo point"));
  for (const revert of done) {
    result.pauseMs = Math.max(result.pauseMs ?? 0, revert.gapMs);
    await result.judge(() => {
      if (!notes.has(revert.notes)) throw new Error(`No undo point holds "${revert.notes}".`);
    });
  }
}

export async function refusals({ kind, settings, base }, ws, count, result) {
  const describe = async () => ({
    names: readdirSync(ws.path).filter((name) => !name.endsWith("-journal")),
    notes: notesIn(ws.path),
    undoPoints: await ws.undoPoints(),
  });
  const { steps } = await withWriter(kind, ws.path, settings, async (writer) => {
    for (let turn = 0; turn < count && result.failures.length === 0; turn++) {
      editBystanders(ws.path, `edit ${turn}`);
      await writer.report();
      await result.judge(async () => {
        const before = await describe();
        const refusal = await ws.revert(base).then(
          () => new Error("The revert went ahead."),
          (error) => error,
        );
        if (refusal.code !== "WORKSPACE_BUSY") throw refusal;
        deepStrictEqual(await describe(), before);
      });
    }
  });
  await result.attempt(() => checkCopy(kind, ws.path, settings, { first: steps, last: steps }));
}
