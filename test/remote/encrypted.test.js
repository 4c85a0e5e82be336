import { createHash } from "node:crypto";
import { readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { inspect } from "node:util";
import { generateKey } from "varve";
import { expect, test } from "vitest";
import { commandLine, project } from "../cli/run.js";
import { decryptRemote, historyAt } from "../format/second-decryption.js";
import { otherHost } from "../image/hosts.js";
import { noise } from "../support/bytes.js";
import { open, refusal, scratch, write } from "../support/sandbox.js";
import { FAULTS } from "./proxy.js";
import { author, manyFiles, newSite, useMinio } from "./support.js";

const [KiB, MiB] = [1024, 1024 * 1024];
const STORED_SEGMENT = 64 * KiB + 32;
const key = generateKey();

useMinio();

const sha256 = (bytes) => createHash("sha256").update(bytes).digest();
const reasonOf = async (call) => (await refusal(call, "INVALID_ARGUMENT")).details.reason;

async function everything(site) {
  return new Map(await Promise.all((await site.keys()).map(async (each) => [each, await site.read(each)])));
}

test("the bucket shows no content, path, name, label, tag, id or hash, and a second reader finds them all", async () => {
  const site = await newSite();
  const content = noise(3 * KiB);
  const { store, first, save } = await author(
    { ...manyFiles(520), "secret-path": content },
    { labels: { a: "secret-label" } },
  );
  const tip = await save({ other: "secret-text" }, { name: "secret-name" });
  const remote = await site.open({ key });
  await remote.push(store, tip.id, { history: true, tag: "secret/tag" });

  const stored = await everything(site);
  const shown = Buffer.concat([...stored].flat().map((part) => Buffer.from(part)));
  const hashes = [sha256(content), Buffer.from(tip.digest.slice(7), "hex"), Buffer.from(tip.id, "hex")];
  const encoded = hashes.flatMap((hash) => [hash, hash.toString("hex"), hash.toString("base64url").slice(0, 16)]);
  for (const secret of ["secret", "varvepak", "varverun", "varverec", content.subarray(0, 16), key, ...encoded])
    expect(shown.includes(secret), inspect(secret)).toBe(false);

  const { snapshots, workspace, objects } = historyAt(decryptRemote(stored, key), "secret/tag");
  expect(snapshots).toMatchObject([{ id: first.id }, { name: "secret-name", digest: tip.digest }]);
  expect(workspace.settings.labels).toEqual({ a: "secret-label" });
  expect(objects.get(sha256(content).toString("hex"))).toEqual(content);
});

test("hosts share data, read ranges in as few requests, repair and collect as on a plain remote", async () => {
  const big = noise(3 * MiB);
  const [one, two] = [await author({ ...manyFiles(50), big, gone: noise(MiB, 1) }), await author({ copy: big })];
  const costs = [];
  for (const options of [{}, { key }]) {
    const site = await newSite();
    const [a, b] = [await site.proxied(options), await site.proxied(options)];
    await a.remote.push(one.store, one.first.id, { tag: "one" });
    expect((await b.remote.push(two.store, two.first.id, { tag: "two" })).sentBytes).toBeLessThan(16 * KiB);
    const view = await b.remote.view("one");
    const range = await view.readFile("big", { start: 2 * MiB, end: 2 * MiB + 9 });
    expect(range).toEqual(big.subarray(2 * MiB, 2 * MiB + 10));
    const { lines, received } = b.proxy.take();
    expect(received).toBeLessThan(2 * MiB);
    costs.push(lines.length);
    if (!options.key) continue;

    await b.remote.tags.remove("one");
    await b.remote.remove(one.first.id.slice(0, 8));
    await Promise.all([a, b].map(({ remote }) => remote.gc({ grace: 0, thorough: true })));
    expect(await site.size()).toBeLessThan(3.1 * MiB);
    expect(await a.remote.verify({ full: true })).toEqual({ ok: true, problems: [] });
    await two.store.close();
    for (const path of [join(two.ws.path, "copy"), ...packsOver(two.store, MiB)]) rmSync(path);
    const damaged = await open(two.store.path);
    expect(await damaged.repair({ from: [a.remote] })).toMatchObject({ ok: true, healed: [two.first.id] });
  }
  expect(costs[1]).toBe(costs[0]);
});

function packsOver({ path }, bytes) {
  const packs = readdirSync(join(path, "packs")).map((name) => join(path, "packs", name));
  return packs.filter((pack) => statSync(pack).size > bytes);
}

test("an object that is changed, cut, extended, swapped or renamed is noticed, and a full push mends it", async () => {
  const site = await newSite();
  const remote = await site.open({ key });
  const [old, { store, first }] = [
    await author({ old: "old" }),
    await author({ ...manyFiles(520), big: noise(200_000) }),
  ];
  await remote.push(old.store, old.first.id, { tag: "old" });
  const earlier = await site.keys();
  await remote.push(store, first.id, { tag: "new" });
  const sound = await everything(site);
  const host = await otherHost();
  const segment = (bytes, number) => bytes.subarray(number * STORED_SEGMENT, (number + 1) * STORED_SEGMENT);
  const targets = [...sound.keys()].filter((each) => !earlier.includes(each));
  expect(targets.map((each) => each.split("/")[0])).toEqual(["packs", "runs", "snapshots", "tags"]);
  for (const target of [...targets, "varve-remote"]) {
    const bytes = sound.get(target);
    const changes = {
      flipped: Buffer.from(bytes).fill(bytes[bytes.length >> 1] ^ 1, bytes.length >> 1, (bytes.length >> 1) + 1),
      cut: bytes.subarray(0, -1),
      extended: Buffer.concat([bytes, Buffer.alloc(1)]),
      swapped: sound.get(
        earlier.find((each) => each !== target && each.startsWith(target.slice(0, 4)) && each.includes("/")),
      ),
      ...(bytes.length > 2 * STORED_SEGMENT && {
        "cut between segments": bytes.subarray(0, 2 * STORED_SEGMENT),
        reordered: Buffer.concat([segment(bytes, 1), segment(bytes, 0), bytes.subarray(2 * STORED_SEGMENT)]),
      }),
    };
    for (const [how, changed] of Object.entries(changes).filter(([, each]) => each)) {
      await site.write(target, changed);
      await refusal(remote.pull(host, "new"), "CORRUPT_DATA");
      const verified = await remote.verify({ full: true }).catch(({ code }) => ({ ok: code !== "CORRUPT_DATA" }));
      expect(verified.ok, `${target} ${how}`).toBe(false);
    }
    await site.write(target, bytes);
  }
  await site.write(`${targets[3]}A`, sound.get(targets[3]));
  expect((await remote.verify()).problems).toMatchObject([{ message: expect.stringContaining("renamed") }]);
  await site.remove(`${targets[3]}A`);

  for (const target of targets) await site.flip(target);
  await remote.push(store, first.id, { tag: "new", full: true });
  expect((await remote.verify({ full: true })).problems).toEqual([]);
});

test("a wrong or missing key, and a key for a plain remote, are refused by every call, which changes nothing", async () => {
  const [encrypted, plain, wrong] = [await newSite(), await newSite(), generateKey()];
  const { store, first } = await author({ a: "a" });
  await (await encrypted.open({ key })).push(store, first.id, { tag: "t" });
  await (await plain.open()).push(store, first.id, { tag: "t" });
  for (const [site, options, reason] of [
    [encrypted, {}, "missing-key"],
    [encrypted, { key: wrong }, "wrong-key"],
    [encrypted, { key: "a wrong passphrase" }, "wrong-key"],
    [plain, { key }, "not-encrypted"],
  ]) {
    const [remote, before] = [await site.open(options), await everything(site)];
    for (const call of [
      () => remote.push(store, first.id, { full: true }),
      () => remote.pull(store, "t"),
      () => remote.list(),
      () => remote.tags.set("u", first.id),
      () => remote.tags.remove("t"),
      () => remote.remove(first.id),
      () => remote.gc(),
      () => remote.verify(),
      () => remote.keys.add(wrong),
    ]) {
      const error = await refusal(call(), "INVALID_ARGUMENT");
      expect(error.details.reason, error.message).toBe(reason);
      expect(inspect([error, remote], { depth: null, showHidden: true })).not.toMatch(
        /varve-key-|wrong passphrase/,
      );
    }
    expect(await everything(site)).toEqual(before);
  }
  for (const mistyped of [key.slice(0, -1), key.replace(/.$/, (last) => (last === "0" ? "1" : "0")), key.slice(1)])
    expect(await reasonOf(plain.open({ key: mistyped }))).toBe("mistyped-key");
  for (const blank of ["", "\n", null, Buffer.from(key), String(noise(32))])
    await reasonOf(plain.open({ key: blank }));
});

test("of hosts that make a remote at once, those with the first one's key share it and the others are refused", async () => {
  const site = await newSite();
  const [{ store, first }, other] = [await author({ a: "a" }), await author({ b: "b" })];
  const late = [];
  for (const options of [{ key }, { key: generateKey() }, {}]) {
    const { remote, proxy } = await site.proxied(options);
    const held = proxy.hold(/^PUT varve-remote/);
    late.push([remote.push(other.store, other.first.id).catch(({ details }) => details), await held]);
  }
  const { remote, proxy } = await site.proxied({ key });
  proxy.inject(/^PUT varve-remote/, FAULTS.lostAnswer);
  await remote.push(store, first.id);
  for (const [, release] of late) await release();
  const outcomes = await Promise.all(late.map(([pushing]) => pushing));
  expect(outcomes).toMatchObject([{ added: true }, { reason: "wrong-key" }, { reason: "missing-key" }]);
  expect(await remote.list()).toHaveLength(2);
  expect((await remote.verify({ full: true })).ok).toBe(true);
});

test("keys and passphrases are added and removed without rewriting data, also during a gc", async () => {
  const site = await newSite();
  const remote = await site.open({ key });
  const { store, first } = await author({ a: "a" });
  await remote.push(store, first.id);
  const [own] = await remote.keys.list();
  expect(await reasonOf(remote.keys.remove(own.id))).toBe("key-in-use");
  const collector = await site.proxied({ key });
  const held = collector.proxy.hold(/^PUT varve-remote/);
  const collecting = collector.remote.gc();
  const release = await held;

  const before = await everything(site);
  const added = await remote.keys.add("caf\u00e9 au lait");
  expect(await remote.keys.add(`${key}\n`)).toEqual(own);
  const changed = [...(await everything(site))].filter(([name, bytes]) => !before.get(name)?.equals(bytes));
  expect(changed.map(([name]) => name)).toEqual(["varve-remote"]);
  await release();
  await collecting;

  const second = await site.open({ key: "\ufeffcafe\u0301 au lait\r\n" });
  expect(await second.keys.list()).toEqual([
    { ...own, inUse: false },
    { ...added, kind: "passphrase", inUse: true },
  ]);
  expect(await reasonOf(second.keys.remove(key))).toBe("no-such-key");
  await second.keys.remove(own.id);
  expect(await reasonOf(remote.list())).toBe("wrong-key");
  expect((await second.pull(await otherHost(), first.id)).added).toBe(true);
});

test("on the command line, a workspace moves encrypted, and its keys are managed", async () => {
  const { url, minio } = await newSite();
  const { root, ws, varve: local } = await project();
  const [keyFile, spare] = [join(root, "team.key"), join(root, "spare.key")];
  local.ok("key", "generate", "-o", keyFile);
  write(root, { "spare.key": Buffer.from(`\ufeff${key}\r\n`, "utf16le") });
  write(ws.path, { "a.txt": "two\n" });
  await ws.snapshot();
  const varve = local.with({ ...minio.env, VARVE_KEY_FILE: keyFile });
  expect(varve.ok("push", "@", url, "--history", "--tag", "box")).toContain("history of 2 snapshots");
  const { id } = varve.json("key", "add", url, spare);

  const home = scratch();
  const other = commandLine(home, home, minio.env);
  expect(other.fails(1, "pull", url, "box")).toContain("--key-file");
  const moved = other.json("pull", url, "box", "--history", "--to", "box", "--key-file", spare);
  expect(moved).toMatchObject({ history: { length: 2 }, workspace: { name: "box", path: join(home, "box") } });
  expect(other.ok("cat", "box~1", "a.txt", "--remote", url, "--key-file", spare)).toBe("one\n");
  expect(varve.ok("key", "rm", url, id)).toContain("master key");
  expect(varve.json("key", "list", url)).toMatchObject([{ kind: "key", inUse: true }]);
});
