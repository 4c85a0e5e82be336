import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { exportImage, generateKey, openImage } from "varve";
import { expect, test } from "vitest";
import { commandLine, project } from "../cli/run.js";
import { decryptWithHeader } from "../format/second-decryption.js";
import { sha256 } from "../format/second-implementation.js";
import { noise } from "../support/bytes.js";
import { open, refusal, sandbox, scratch } from "../support/sandbox.js";
import { contentsOf, imageOf, importBytes, otherHost } from "./hosts.js";

const SEGMENT = 65536;
/** With one key. */
const HEADER = 12 + 72 + 32;
const key = generateKey();

async function saved(bytes = 200_000) {
  const made = await sandbox({ "secret-path": noise(bytes) });
  return { ...made, snapshot: await made.ws.snapshot({ name: "secret-name" }) };
}

/** Opens and verifies an image. Resolves to "ok", "damaged", or the reason or code of the refusal. */
async function verdict(bytes, options) {
  const file = join(scratch(), "image");
  writeFileSync(file, bytes);
  try {
    const image = await openImage(file, options);
    return (await image.verify().finally(() => image.close())).ok ? "ok" : "damaged";
  } catch ({ code, details }) {
    return details.reason ?? code;
  }
}

test("an image for several keys opens with each, shows nothing, and holds the plain image", async () => {
  const { root, store, snapshot } = await saved();
  const file = join(root, "image");
  await exportImage(store, snapshot.id, file, { key });
  const { bytes: length } = await exportImage(store, snapshot.id, file, { key: [key, "open sesame"] });
  const bytes = readFileSync(file);
  expect(bytes).toHaveLength(length);
  for (const secret of ["secret", snapshot.id, snapshot.digest.slice(7), noise(32), "varvepak"])
    expect(bytes.includes(secret)).toBe(false);
  expect(decryptWithHeader(bytes, "open sesame", "image").plain.equals(await imageOf(store, snapshot.id))).toBe(
    true,
  );

  const image = await openImage(file, { key });
  const view = await image.snapshots.view("secret-name");
  expect(await view.readFile("secret-path", { start: 70_000, end: 70_009 })).toEqual(
    noise(200_000).subarray(70_000, 70_010),
  );
  await image.close();
  const { snapshots } = await importBytes(await otherHost(), bytes, { key: "open sesame\n" });
  expect(snapshots).toMatchObject([{ digest: snapshot.digest }]);
});

test("no change to an encrypted image goes unnoticed, even if it ends exactly with a segment", async () => {
  const { store, snapshot } = await saved();
  const plainLength = async () => (await imageOf(store, snapshot.id)).length;
  await store.snapshots.update(snapshot.id, { description: "" });
  await store.snapshots.update(snapshot.id, {
    description: "x".repeat(SEGMENT - ((await plainLength()) % SEGMENT)),
  });
  expect((await plainLength()) % SEGMENT).toBe(0);
  const [sound, other] = [await imageOf(store, snapshot.id, { key }), await imageOf(store, snapshot.id, { key })];
  const at = (number) => HEADER + number * (SEGMENT + 32);
  const flipped = (offset) => Buffer.from(sound).fill(sound[offset] ^ 1, offset, offset + 1);
  const withSlots = (slots) => {
    const header = Buffer.concat([sound.subarray(0, 10), Buffer.from([slots.length, 0]), ...slots]);
    return Buffer.concat([header, sha256(header), sound.subarray(HEADER)]);
  };
  const slot = sound.subarray(12, 84);
  const CHANGES = {
    "a bit of a key": flipped(50),
    "a bit of a salt": flipped(at(2)),
    "a bit of the data": flipped(at(2) + 100),
    "a bit of the last tag": flipped(sound.length - 1),
    "no last segment": sound.subarray(0, -32),
    "cut in the header": sound.subarray(0, 40),
    extended: Buffer.concat([sound, Buffer.alloc(1)]),
    "two segments swapped": Buffer.concat(
      [[0, at(1)], [at(2), at(3)], [at(1), at(2)], [at(3)]].map((span) => sound.subarray(...span)),
    ),
    "the end of another export": Buffer.concat([sound.subarray(0, at(2)), other.subarray(at(2))]),
    "a key added": withSlots([slot, other.subarray(12, 84)]),
    "a passphrase that would take a terabyte to try": withSlots([
      Buffer.concat([Buffer.from([2, 30]), slot.subarray(2)]),
    ]),
  };
  const host = await otherHost();
  const before = await contentsOf(host);
  for (const [name, bytes] of Object.entries(CHANGES)) {
    expect(["damaged", "INVALID_IMAGE"], name).toContain(await verdict(bytes, { key }));
    await refusal(importBytes(host, bytes, { key }), "INVALID_IMAGE");
  }
  expect(await contentsOf(host)).toEqual(before);
  expect(await verdict(sound, { key })).toBe("ok");
  expect((await importBytes(host, sound, { key })).added).toHaveLength(1);
});

test("a wrong or missing key is refused, and so is anything plain once a key is given", async () => {
  const { store, snapshot } = await saved(10);
  const encrypted = await imageOf(store, snapshot.id, { key });
  for (const [bytes, options, reason] of [
    [encrypted, {}, "missing-key"],
    [encrypted, { key: generateKey() }, "wrong-key"],
    [await imageOf(store, snapshot.id), { key }, "not-encrypted"],
    [await imageOf(store, snapshot.id, { format: "tar" }), { key }, "not-encrypted"],
  ]) {
    expect(await verdict(bytes, options)).toBe(reason);
    expect((await refusal(importBytes(store, bytes, options), "INVALID_ARGUMENT")).details.reason).toBe(reason);
  }
  const file = join(scratch(), "out");
  for (const options of [{ key, format: "tar" }, { key: [] }, { key: "" }, { key: key.slice(0, -2) }])
    await refusal(exportImage(store, snapshot.id, file, options), "INVALID_ARGUMENT");
  expect(readdirSync(join(file, ".."))).toEqual([]);
});

test("repair takes lost content from an encrypted image", async () => {
  const { root, store, ws, snapshot } = await saved();
  await exportImage(store, snapshot.id, join(root, "image"), { key });
  await store.close();
  for (const directory of [ws.path, join(store.path, "packs")])
    for (const name of readdirSync(directory)) rmSync(join(directory, name));
  const damaged = await open(store.path);
  expect((await damaged.repair({ from: [join(root, "image")], key })).ok).toBe(true);
});

test("a key file is private and never overwritten, and a key that is typed in its place is not repeated", async () => {
  const { root, varve } = await project();
  const [keyFile, image] = [join(root, "a.key"), join(root, "box.varve")];
  varve.ok("key", "generate", "-o", keyFile);
  const text = readFileSync(keyFile, "utf8");
  expect(statSync(keyFile).mode & 0o777).toBe(0o600);
  expect(varve.fails(1, "key", "generate", "-o", keyFile)).toContain("exists");
  expect(readFileSync(keyFile, "utf8")).toBe(text);
  expect(varve.fails(1, "export", "@", "-o", image, "--key-file", key)).not.toContain(key);
  expect(varve.fails(2, "export", "@", "-o", image, "--passphrase=open sesame")).not.toContain("sesame");
  expect(varve.fails(1, "import", key)).not.toContain(key.slice(-40));
  expect(varve.run("show", key, "--json").stdout).toMatch(/^(?!.*[0-9a-f]{40}).*SNAPSHOT_NOT_FOUND/s);

  writeFileSync(join(root, "b.key"), key);
  varve.ok("export", "@", "-o", image, "--history", "--key-file", keyFile, "--key-file", join(root, "b.key"));
  const other = commandLine(scratch(), undefined, { VARVE_KEY_FILE: join(root, "b.key") });
  expect(other.ok("cat", "base", "a.txt", "--image", image)).toBe("one\n");
  expect(other.ok("import", image, "--to", "box")).toContain('Created the workspace "box"');
});
