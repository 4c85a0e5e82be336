/** Tars, zips and OCI layouts. What they unpack to is known unless a fault lies where nothing can check it. */
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { Dice } from "../dice.js";
import { inodeOf } from "../files.js";
import { streamOf } from "../host.js";
import { describe, readDirectoryPage } from "../reference.js";
import { compressed, membersOf, tarOf, Unpacking } from "../tars.js";
import { accepted, attempt } from "../verdict.js";
import { zipOf } from "../zips.js";

const OCI = "application/vnd.oci.image";

/** The reader of headers and pax records alone. Whatever it lets through must be an entry that a page can hold. */
export async function tarMembers({ varve, dice }) {
  const members = membersOf(dice, new Unpacking());
  const input = new varve.Input(streamOf(dice, tarOf(dice, members)));
  const outcome = await attempt(async () => {
    const found = [];
    for await (const member of varve.readTar(input, false))
      found.push({ ...member, data: Buffer.from(await input.read(member.entry?.size ?? 0)) });
    return found;
  });
  if (!accepted(dice, outcome)) return false;
  for (const { path, entry } of outcome.value.filter(({ path }) => path !== "")) {
    assert(
      path.split("/").every((name) => !/^\.{0,2}$/.test(name)),
      "A path may leave the root.",
    );
    const stored = entry && varve.encodeEntries([{ ...entry, hash: entry.size ? "h".repeat(32) : "" }]);
    if (stored) readDirectoryPage(Buffer.concat([Buffer.from("D\0"), stored]));
  }
  if (dice.faults > 0) return true;
  assert.deepEqual(
    outcome.value.map(({ path, linkTo, entry, data }) => [path, linkTo ?? describe({ ...entry, data })]),
    members.map(({ path, linkTo, inode }) => [path, linkTo ?? describe(inode)]),
  );
  return true;
}

export async function importedTars({ host, dice }) {
  const unpacking = new Unpacking();
  const tar = tarOf(dice, membersOf(dice, unpacking));
  const expected = dice.faults === 0 ? [{ files: unpacking.finish(), state: {} }] : undefined;
  const outcome = await host.import(streamOf(dice, compressed(dice, tar)));
  if (!accepted(dice, outcome)) return false;
  await host.examine(dice, outcome.value, { expected });
  return true;
}

export async function importedZips({ host, dice }) {
  const { zip, files } = zipOf(dice);
  const isFile = dice.chance(0.5);
  if (isFile) writeFileSync("input.zip", zip);
  const outcome = await host.import(isFile ? "input.zip" : streamOf(dice, zip), { format: "zip" });
  if (!accepted(dice, outcome)) return false;
  await host.examine(dice, outcome.value, { expected: files && [{ files, state: {} }] });
  return true;
}

/** The files of a layout with these layers. Each document's faults lie under its digest. */
function layoutOf(dice, tars) {
  const files = new Map();
  const digestOf = (bytes, algorithm = dice.chance(0.1) ? "sha512" : "sha256") =>
    `${algorithm}:${createHash(algorithm).update(bytes).digest("hex")}`;
  const blob = (type, bytes) => {
    const digest = digestOf(bytes);
    if (!dice.isFault(0.3)) files.set(`blobs/${digest.replace(":", "/")}`, dice.orDamaged(bytes));
    return { mediaType: `${OCI}.${type}`, digest, size: bytes.length };
  };
  const document = (type, value) => blob(`${type}.v1+json`, dice.json(value, 4));
  const platform = { os: "linux", architecture: dice.pick(["amd64", "arm64"]) };
  const config = document("config", {
    ...platform,
    config: { Env: ["A=b"] },
    rootfs: { type: "layers", diff_ids: tars.map((tar) => digestOf(tar)) },
    history: [{ empty_layer: true }, ...tars.map(() => ({ created_by: "RUN" }))],
  });
  const layers = tars.map((tar) => blob("layer.v1.tar", compressed(dice, tar)));
  let manifests = [
    { ...document("manifest", { schemaVersion: 2, config, layers }), ...(dice.chance(0.5) && { platform }) },
  ];
  // Indexes that each list the next one twice.
  for (let levels = dice.or(dice.below(2), [40]); levels > 0; levels--)
    manifests = Array(2).fill(document("index", { schemaVersion: 2, manifests }));
  files.set("index.json", dice.json({ schemaVersion: 2, manifests }, 4));
  files.set("oci-layout", dice.json({ imageLayoutVersion: "1.0.0" }));
  return files;
}

function asDirectory(files) {
  rmSync("layout", { recursive: true, force: true });
  for (const [path, data] of files) {
    mkdirSync(dirname(`layout/${path}`), { recursive: true });
    writeFileSync(`layout/${path}`, data);
  }
  return "layout";
}

function asTar(files) {
  const plain = new Dice("layout");
  const inode = inodeOf(plain, "file");
  return tarOf(
    plain,
    [...files].map(([path, data]) => ({ path, inode: { ...inode, data } })),
  );
}

export async function ociLayouts({ host, dice }) {
  const unpacking = new Unpacking();
  const layers = Array.from({ length: 1 + dice.below(3) }, () => ({
    tar: tarOf(dice, membersOf(dice, unpacking, { whiteouts: true })),
    view: { files: unpacking.finish(), state: {} },
  }));
  const expected = dice.faults === 0 ? layers.map(({ view }) => view) : undefined;
  const files = layoutOf(
    dice,
    layers.map(({ tar }) => tar),
  );
  const from = dice.chance(0.2) ? asDirectory(files) : streamOf(dice, asTar(files));
  const outcome = await host.import(from, { format: "oci" }, "INVALID_ARGUMENT");
  if (!accepted(dice, outcome)) return false;
  await host.examine(dice, outcome.value, { expected });
  return true;
}
