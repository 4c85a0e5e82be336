/** Encrypted images and remotes, read as docs/format.md describes them and with no code of varve's. */
import { createDecipheriv, createHmac, hkdfSync, scryptSync } from "node:crypto";
import { join, objectsInPack, sha256 } from "./second-implementation.js";

const [SEGMENT, SLOT] = [16 + 65536 + 16, 72];

const hkdf = (secret, salt, info) => Buffer.from(hkdfSync("sha256", secret, salt, info, 32));

function gcm(key, nonce, bytes) {
  const cipher = createDecipheriv("aes-256-gcm", key, nonce).setAuthTag(bytes.subarray(-16));
  return join(cipher.update(bytes.subarray(0, -16)), cipher.final());
}

function masterIn(slot, key) {
  const [, digits] = /^varve-key-([0-9a-f]{64})[0-9a-f]{8}$/.exec(key) ?? [];
  if (slot[0] !== (digits ? 1 : 2)) return [];
  const secret = digits
    ? Buffer.from(digits, "hex")
    : scryptSync(key.normalize("NFKC"), slot.subarray(8, 24), 32, { N: 2 ** slot[1], r: 8, p: 1, maxmem: 2 ** 29 });
  try {
    return [gcm(hkdf(secret, slot.subarray(0, 24), "varve slot"), Buffer.alloc(12), slot.subarray(24))];
  } catch {
    return [];
  }
}

export function decryptObject(master, name, stored) {
  const key = hkdf(master, stored.subarray(0, 16), `varve object ${name}`);
  const parts = [];
  for (let number = 0; number * SEGMENT <= stored.length; number++) {
    const segment = stored.subarray(number * SEGMENT, (number + 1) * SEGMENT);
    const nonce = Buffer.alloc(12);
    nonce.writeUInt32LE(number);
    nonce[11] = segment.length < SEGMENT ? 1 : 0;
    parts.push(gcm(key, nonce, segment.subarray(16)));
  }
  return join(parts);
}

/** `what` is "image" or "varve-remote". */
export function decryptWithHeader(bytes, key, what) {
  if (bytes.toString("latin1", 0, 8) !== "varveenc" || bytes.readUInt16LE(8) !== 2) throw new Error("no header");
  const end = 12 + SLOT * bytes.readUInt16LE(10);
  const hash = bytes.subarray(end, end + 32);
  if (!sha256(bytes.subarray(0, end)).equals(hash)) throw new Error("wrong checksum");
  const slots = Array.from({ length: bytes.readUInt16LE(10) }, (_, i) =>
    bytes.subarray(12 + SLOT * i).subarray(0, SLOT),
  );
  const [master] = slots.flatMap((slot) => masterIn(slot, key));
  return { master, plain: decryptObject(master, `${what} ${hash.toString("hex")}`, bytes.subarray(end + 32)) };
}

function plainKey(master, stored) {
  const [, folder, hidden] = /^(snapshots\/|tags\/)(.*)$/.exec(stored) ?? [];
  if (!folder) return stored;
  const bytes = Buffer.from(hidden, "base64url");
  const padded = gcm(hkdf(master, "", "varve name"), bytes.subarray(0, 12), bytes.subarray(12));
  const key = folder + padded.toString().replace(/\0+$/, "");
  const mac = createHmac("sha256", hkdf(master, "", "varve name nonce"))
    .update(key)
    .digest();
  if (!mac.subarray(0, 12).equals(bytes.subarray(0, 12))) throw new Error("wrong nonce");
  return key;
}

/** Takes a remote's objects by key, and gives those of the plain remote inside. */
export function decryptRemote(objects, key) {
  const { master, plain } = decryptWithHeader(objects.get("varve-remote"), key, "varve-remote");
  const all = new Map([["varve-remote", plain]]);
  for (const [stored, bytes] of objects)
    if (stored.includes("/"))
      all.set(plainKey(master, stored), decryptObject(master, plainKey(master, stored), bytes));
  return all;
}

/** The history that a tag of a plain remote leads to, and the objects of all packs by their hashes in hex. */
export function historyAt(remote, tag) {
  const jsonIn = (key) => JSON.parse(remote.get(key).subarray(16, 16 + remote.get(key).readUInt32LE(12)));
  const packs = [...remote].filter(([key]) => key.startsWith("packs/"));
  const objects = new Map(packs.flatMap(([, pack]) => [...objectsInPack(pack).objects]));
  const record = jsonIn(`snapshots/${jsonIn(`tags/${tag.replaceAll("/", "~")}`).snapshot}`);
  const { pages, ...root } = JSON.parse(objects.get(record.histories[0]));
  return { ...root, snapshots: pages.flatMap((page) => JSON.parse(objects.get(page))), objects };
}
