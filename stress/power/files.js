/** What the story does to files without the library: a user's work, and damage. */
import assert from "node:assert/strict";
import * as fs from "node:fs";
import { dirname, extname, join } from "node:path";
import Database from "better-sqlite3";
import { exportImage, openStore } from "varve";
import { noise } from "../../test/support/bytes.js";
import { Random } from "../random.js";

function sync(path) {
  const descriptor = fs.openSync(path, "r");
  fs.fsyncSync(descriptor);
  fs.closeSync(descriptor);
}

function put(path, content) {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.writeFileSync(path, content);
}

/** Between `least` and twice as many bytes. */
function contentOf(seed, label, least) {
  return noise(least + new Random(seed, label).below(least), `${seed} ${label} ${least}`);
}

/** Changes some files, and leaves others to be shared with what came before. */
export function edit({ path, statePath }, { seed, large }, label) {
  put(join(path, "notes.txt"), `${label}\n`);
  put(join(path, "build/output"), large && label === "one" ? noise(20 * 2 ** 20) : contentOf(seed, label, 20_000));
  put(join(path, `src/${label}`), contentOf(seed, label, 2000));
  put(join(statePath, "memory"), contentOf(seed, label, 5000));
  // Like a database, this is synced when it is made, and then overwritten in place.
  const isNew = !fs.existsSync(join(path, "pages"));
  fs.writeFileSync(join(path, "pages"), noise(8192, `${seed} ${label}`), { flag: isNew ? "w" : "r+" });
  if (isNew) sync(join(path, "pages"));
  fs.chmodSync(join(path, `src/${label}`), new Random(seed, label).pick([0o600, 0o644, 0o755]));
  fs.rmSync(join(path, "latest"), { force: true });
  fs.symlinkSync(`src/${label}`, join(path, "latest"));
}

/** Makes the files that the story imports. */
export async function makeInputs(inputs, seed) {
  const store = await openStore(join(inputs, "store"));
  const ws = await store.workspaces.create();
  for (const name of ["guest", "guest-child"]) {
    edit(ws, { seed }, name);
    await ws.snapshot({ name });
  }
  await exportImage(store, ["guest", "guest-child"], join(inputs, "image"));
  await exportImage(store, "guest", join(inputs, "tar"), { format: "tar" });
  await store.close();
}

/** The start of a file of the snapshot "guest", which the image has too. */
const victim = ({ seed }) => contentOf(seed, "guest", 20_000).subarray(0, 16);
const spoiled = (plot) => victim(plot).reverse();

function filesIn(storePath, folder) {
  const path = join(storePath, folder);
  return fs.existsSync(path) ? fs.readdirSync(path).map((name) => join(path, name)) : [];
}

export function damagePack({ storePath, plot }) {
  const pack = filesIn(storePath, "packs").find((path) => fs.readFileSync(path).includes(victim(plot)));
  const bytes = fs.readFileSync(pack);
  spoiled(plot).copy(bytes, bytes.indexOf(victim(plot)));
  fs.writeFileSync(pack, bytes, { flag: "r+" });
  sync(pack);
}

/** A repair that was interrupted may have struck the pack from the catalog, and not yet have moved it. */
export function keepsDamagedPack({ storePath, plot }, { undisturbed }) {
  const files = (undisturbed ? ["damaged"] : ["damaged", "packs"]).flatMap((folder) => filesIn(storePath, folder));
  assert(
    files.some((path) => fs.readFileSync(path).includes(spoiled(plot))),
    "The damaged pack is gone.",
  );
}

export function keepsDamagedCatalog({ storePath }) {
  const kinds = filesIn(storePath, "damaged").map((path) => extname(path));
  assert(kinds.includes(".db") && kinds.includes(".db-wal"), "The damaged catalog or its log is gone.");
}

/** It can still be read, and its newest commits are in the log. */
export function damageCatalog({ storePath }) {
  new Database(join(storePath, "catalog.db"))
    .exec("PRAGMA synchronous = FULL; DROP INDEX snapshots_by_parent")
    .close();
}

export async function loseCatalog(world) {
  await world.close();
  fs.rmSync(join(world.storePath, "catalog.db"));
  sync(world.storePath);
  await world.open();
}
