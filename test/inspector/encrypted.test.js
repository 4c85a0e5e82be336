import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { exportImage, generateKey } from "varve";
import { expect, it } from "vitest";
import { noise } from "../support/bytes.js";
import { sandbox } from "../support/sandbox.js";
import { fromDisk, fromServer } from "./support.js";

async function encrypted(passphrases = []) {
  const { root, store, ws } = await sandbox({ "notes.txt": "for your eyes only", zz: noise(2_500_000) });
  const [file, keyFile, key] = [join(root, "run.varve"), join(root, "team.key"), generateKey()];
  writeFileSync(keyFile, `${key}\r\n`);
  await exportImage(store, (await ws.snapshot()).id, file, { key: [key, ...passphrases] });
  return { root, file, keyFile, key };
}

it("opens an encrypted image offline, with its passphrase or its key file, even if it is cut short", async (context) => {
  const { file, keyFile } = await encrypted(["open sesame"]);
  const inspector = await fromDisk(context, file);
  const enter = async (text) => {
    await inspector.page.getByLabel("Key or passphrase").fill(text);
    await inspector.type("Enter");
  };
  await inspector.shows("run.varve is encrypted");
  await enter(generateKey());
  await inspector.shows("cannot be opened with this key");
  await enter("open sesame");
  await inspector.pick("Files", "notes.txt");
  await inspector.shows("for your eyes only");

  truncateSync(file, 2_000_000);
  await inspector.choose(file);
  await inspector.page.getByLabel("Key file", { exact: true }).setInputFiles(keyFile);
  await inspector.lists("Files", ["notes.txt", "zz"]);
});

it("serves an encrypted image that it has the key of, and keeps the key from the page", async (context) => {
  const { root, file, keyFile, key } = await encrypted();
  const inspector = await fromServer(context, root, file, "--key-file", keyFile);
  await inspector.pick("Files", "notes.txt");
  await inspector.shows("for your eyes only");
  expect(await inspector.page.content()).not.toContain(key.slice(-40));
});
