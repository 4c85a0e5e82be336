/** Makes tars in several dialects, and says what unpacking them gives. Strings stand for bytes. */
import { gzipSync } from "node:zlib";
import { compressWithChecksum } from "../../test/support/zstd.js";
import { BAD_NAMES, inodeOf, linkableIn, nameOf, placeIn, removeBelow, withLinks } from "./files.js";
import { describe, shown } from "./reference.js";

const FLAGS = { file: "0", symlink: "2", "char-device": "3", "block-device": "4", directory: "5", fifo: "6" };
const IMPLIED = { type: "directory", mode: 0o755, uid: 0, gid: 0, mtime: 0, mtimeNs: 0, xattrs: [] };
const ODD_FIELDS = [
  "",
  " ",
  "8",
  "-1",
  "7".repeat(12),
  "\x80",
  "\xff".repeat(12),
  `\x80${"\xff".repeat(11)}`,
  "1000",
  "1 1",
];
const ODD_KEYS = [
  ...[
    "path",
    "linkpath",
    "size",
    "uid",
    "gid",
    "mtime",
    "hdrcharset",
    "GNU.sparse.size",
    "SCHILY.xattr.",
    "__proto__",
  ],
  ...[
    "SCHILY.acl.access",
    "SCHILY.acl.default",
    "LIBARCHIVE.xattr.user.%00",
    "LIBARCHIVE.xattr.user.z",
    "SCHILY.xattr.user.z",
  ],
];
const ODD_VALUES = [
  ...[
    "",
    "0",
    "1",
    "-1",
    "-0",
    "-0.5",
    "1e3",
    "1.",
    ".1",
    "4294967296",
    "-4503599627370495.5",
    "9".repeat(400),
    "=",
    "\0",
  ],
  ...["../a", "a/".repeat(2049), "v".repeat(65537), "user::rwx,user:7:r--,group::r-x,mask::rw-,other::---"],
  ...["user:bob:rwx", "mask::rwx", "user:a:rwx:4294967296", ","],
];

const padded = (bytes) => Buffer.concat([bytes, Buffer.alloc(-bytes.length & 511)]);
const ancestorsOf = (path) => [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));

/** What is on a disk after members have been unpacked there, layer by layer. */
export class Unpacking {
  files = new Map();
  /** The paths that this layer has put, or has put something below. */
  #own = new Set();

  put({ path, inode, linkTo }) {
    const entry = inode ?? this.files.get(linkTo);
    if (path === linkTo) return;
    for (const above of ancestorsOf(path)) if (!this.files.has(above)) this.files.set(above, { ...IMPLIED });
    if (entry.type !== "directory") removeBelow(this.files, path);
    this.files.set(path, entry);
    for (const own of [...ancestorsOf(path), path]) this.#own.add(own);
  }

  hide(isHidden) {
    for (const path of this.files.keys()) if (isHidden(path) && !this.#own.has(path)) this.files.delete(path);
  }

  /** Ends a layer, and returns all files as `readView` shows them. */
  finish() {
    this.#own.clear();
    return Object.fromEntries(withLinks(this.files).map(([path, entry]) => [shown(path), describe(entry)]));
  }
}

function whiteout(dice, unpacking) {
  const path = placeIn(dice, unpacking.files);
  const directory = path.slice(0, path.lastIndexOf("/") + 1);
  const isOpaque = dice.chance(0.3);
  unpacking.hide((each) => (isOpaque ? each.startsWith(directory) : `${each}/`.startsWith(`${path}/`)));
  const name = isOpaque ? ".wh..opq" : dice.or(path.slice(directory.length), ["", ".", "..", "a/b"]);
  return { path: `${directory}.wh.${name}`, inode: inodeOf(dice, "file") };
}

/** A member's path. It may lie below a directory that nothing describes or, as a fault, below a file or a symlink. */
export function pathIn(dice, files) {
  const place = placeIn(dice, files);
  return (files.has(place) ? dice.isFault(20) : dice.chance(0.15)) ? `${place}/${nameOf(dice)}` : place;
}

/** Some members, which `unpacking` is told of. */
export function membersOf(dice, unpacking, { whiteouts = false } = {}) {
  return dice.some(8, () => {
    const { files } = unpacking;
    if (whiteouts && dice.chance(0.2)) return whiteout(dice, unpacking);
    const path = pathIn(dice, files);
    const linkTo = dice.chance(0.2) ? linkableIn(dice, files) : undefined;
    const member = linkTo ? { path, linkTo } : { path, inode: inodeOf(dice) };
    unpacking.put(member);
    return member;
  });
}

function header(dice, { name, flag, link = "", prefix = "", magic = "ustar\x0000", ...numbers }) {
  let block = Buffer.alloc(512);
  const fields = {
    mode: [100, 8],
    uid: [108, 8],
    gid: [116, 8],
    size: [124, 12],
    mtime: [136, 12],
    major: [329, 8],
    minor: [337, 8],
  };
  for (const [field, [at, length]] of Object.entries(fields)) {
    const value = numbers[field] ?? 0;
    if (dice.isFault(0.3)) block.write(dice.pick(ODD_FIELDS), at, length, "latin1");
    else if (value >= 0 && value < 8 ** (length - 1)) block.write(value.toString(8), at, "latin1");
    else
      block.write(
        (BigInt.asUintN(8 * length, BigInt(value)) | (1n << BigInt(8 * length - 1))).toString(16),
        at,
        "hex",
      );
  }
  const texts = [
    [name, 0, 100],
    [dice.or(flag, [..."\x0001234567xgLKSMDV?"]), 156, 1],
    [link, 157, 100],
    [magic, 257, 8],
    [prefix, 345, 155],
  ];
  for (const [text, at, length] of texts) block.write(text, at, length, "latin1");
  block = Buffer.concat([dice.orDamaged(block)], 512).fill(" ", 148, 156);
  let sum = 0;
  for (let at = 0; at < 512; at++) sum += block[at];
  block.write(`${sum.toString(8)}\0`, 148);
  return block;
}

function extension(dice, flag, text) {
  const body = dice.orDamaged(Buffer.from(text, "latin1"), 2);
  return [header(dice, { name: "extension", flag, size: body.length }), padded(body)];
}

function paxText(records) {
  const line = ([key, value]) => {
    let length = key.length + value.length;
    while (String(length).length + key.length + value.length + 3 !== length) length++;
    return `${length} ${key}=${value}\n`;
  };
  return records.map(line).join("");
}

function decimalTime({ mtime, mtimeNs }) {
  const ns = BigInt(mtime) * 10n ** 9n + BigInt(mtimeNs);
  const digits = String(ns < 0 ? -ns : ns).padStart(10, "0");
  return `${ns < 0 ? "-" : ""}${digits.slice(0, -9)}.${digits.slice(-9)}`;
}

function xattrRecord(dice, [name, value]) {
  const escaped = (pattern) => name.replace(pattern, (char) => `%${char.charCodeAt(0).toString(16).toUpperCase()}`);
  if (dice.chance(0.5)) return [`SCHILY.xattr.${escaped(/[%=]/g)}`, value];
  return [`LIBARCHIVE.xattr.${escaped(/[^a-z.]/g)}`, btoa(value).replace(/=+$/, "")];
}

function blocksOf(dice, { path, linkTo, inode = IMPLIED }) {
  const spelt =
    dice.pick(["", "", "./", "/"]) + path + (!linkTo && inode.type === "directory" ? dice.pick(["", "/"]) : "");
  const names = {
    path: dice.or(spelt, BAD_NAMES),
    linkpath: dice.or(linkTo ?? inode.target ?? "", [...BAD_NAMES, "a", "b"]),
  };
  const { data = Buffer.alloc(0) } = inode;
  const fields = {
    ...inode,
    name: names.path,
    link: names.linkpath,
    flag: linkTo ? "1" : FLAGS[inode.type],
    size: data.length,
  };
  const [blocks, records] = [[], inode.xattrs.map((xattr) => xattrRecord(dice, xattr))];
  for (const [key, text] of Object.entries(names)) {
    const slash = text.indexOf("/", 1);
    if (key === "path" && slash > 0 && slash <= 155 && text.length - slash <= 100 && dice.chance(0.5))
      Object.assign(fields, { prefix: text.slice(0, slash), name: text.slice(slash + 1) });
    else if (text.length <= 100 && dice.chance(0.9)) continue;
    else if (dice.chance(0.5)) records.push([key, text]);
    else blocks.push(...extension(dice, key === "path" ? "L" : "K", `${text}\0`));
  }
  for (const field of ["uid", "gid", "size"].filter(() => dice.chance(0.05))) {
    records.push([field, String(fields[field])]);
    fields[field] = 7;
  }
  if (inode.mtimeNs > 0) records.push(["mtime", decimalTime(inode)]);
  if (dice.isFault(6)) records.push([dice.pick(ODD_KEYS), dice.pick(ODD_VALUES)]);
  if (records.length > 0) blocks.push(...extension(dice, dice.or("x", ["g"]), paxText(records)));
  if (!fields.prefix) fields.magic = dice.pick(["ustar\x0000", "ustar  \0", ""]);
  return [...blocks, header(dice, fields), padded(data)];
}

export function tarOf(dice, members) {
  const comment = dice.chance(0.05) ? extension(dice, "g", paxText([["comment", "global"]])) : [];
  const ending = Buffer.alloc(dice.or(dice.pick([1024, 2048]), [0, 512, 1023]));
  return dice.orDamaged(
    Buffer.concat([...comment, ...members.flatMap((member) => blocksOf(dice, member)), ending]),
  );
}

/** Plain, or under a checksum, which then has to catch any damage. */
export function compressed(dice, tar) {
  if (dice.chance(0.6)) return tar;
  const compress = dice.pick([gzipSync, compressWithChecksum]);
  const middle = dice.below(tar.length);
  const parts = dice.chance(0.2) ? [tar.subarray(0, middle), tar.subarray(middle)] : [tar];
  return dice.orDamaged(Buffer.concat(parts.map((part) => compress(part))), 8);
}
