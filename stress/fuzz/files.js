/** Files to put in images and archives. Strings stand for bytes. */

/** The fuzzer works in a directory that has a `canary`, so these are the ways out that a bug would take. */
export const CANARY = "canary";
const TARGETS = [
  "a",
  "a/b",
  ".",
  "../a",
  `../${CANARY}`,
  `../../${CANARY}`,
  `/proc/self/cwd/${CANARY}`,
  "\xff",
  "t/".repeat(99),
];
const ODD_NAMES = [
  "a.b",
  "a-",
  " ",
  "\n",
  "\\",
  "__proto__",
  "\xc3\xa9",
  "\xff\xfe",
  "\xed\xa0\x80",
  "n".repeat(99),
  "m".repeat(255),
];
export const BAD_NAMES = [
  "",
  ".",
  "..",
  `../${CANARY}`,
  "a/b",
  "/a",
  "a\0",
  "n".repeat(256),
  "n".repeat(1024),
  "n".repeat(1025),
];
const XATTRS = ["security.capability", "trusted.t", "user.%3D=", "user.a", "user.b c", "user.\xff"];
const TYPES = [
  ...Array(6).fill("file"),
  ...Array(4).fill("directory"),
  "symlink",
  "symlink",
  "fifo",
  "char-device",
  "block-device",
];
export const FURTHEST_TIME = 2 ** 52 - 1;

/** There are few, so that they meet. */
export function nameOf(dice) {
  return dice.chance(0.8) ? dice.pick([..."abcdef"]) : dice.pick(ODD_NAMES);
}

function dataOf(dice) {
  if (dice.chance(0.85)) return dice.bytes(dice.pick([0, 1, 5, 30, 512, 513]));
  const piece = () => [dice.bytes(dice.below(40)), Buffer.alloc(dice.pick([4095, 4096, 5000]))];
  return Buffer.concat([...piece(), ...dice.some(2, piece).flat(), dice.bytes(dice.chance(0.01) ? 300_000 : 1)]);
}

/** All of a valid entry but its name. */
export function inodeOf(dice, type = dice.pick(TYPES)) {
  const id = () => (dice.chance(0.8) ? 0 : dice.pick([1000, 8 ** 7 - 1, 8 ** 7, 2 ** 32 - 2, 2 ** 32 - 1]));
  const xattrs = dice.chance(0.15) ? XATTRS.filter(() => dice.chance(0.4)) : [];
  const mtime = dice.chance(0.8) ? 1e9 : dice.pick([0, -1, 2 ** 31, 8 ** 11, FURTHEST_TIME, -FURTHEST_TIME]);
  return {
    type,
    mode: type === "symlink" ? 0o777 : dice.pick([0o755, 0o755, 0o700, 0o4755, dice.below(0o10000)]),
    ...{ uid: id(), gid: id(), mtime, mtimeNs: dice.pick([0, 0, 1, 999_999_999]) },
    xattrs: xattrs.map((name) => [name, dice.bytes(dice.below(20)).toString("latin1")]),
    ...(type === "file" && { data: dataOf(dice) }),
    ...(type === "symlink" && { target: dice.pick(TARGETS) }),
    ...(type.endsWith("device") && { major: dice.below(300), minor: dice.pick([0, 3, 8 ** 7, 2 ** 32 - 1]) }),
  };
}

/** The order of a walk. */
export function inWalkOrder(paths) {
  return [...paths].sort((a, b) => (a.replaceAll("/", "\0") < b.replaceAll("/", "\0") ? -1 : 1));
}

/** A tree, kept as a Map from paths to inodes, as `[path, inode and its marker]` in the order of a walk. */
export function withLinks(files) {
  const paths = inWalkOrder(files.keys());
  const groups = new Map();
  for (const path of paths) groups.set(files.get(path), [...(groups.get(files.get(path)) ?? []), path]);
  return paths.map((path) => {
    const [first, second] = groups.get(files.get(path));
    return [path, { ...files.get(path), link: second ? first : "" }];
  });
}

export function removeBelow(files, top) {
  for (const path of files.keys()) if (path.startsWith(`${top}/`)) files.delete(path);
}

/** A name in one of the tree's directories, or at its top. */
export function placeIn(dice, files) {
  const directories = [...files].filter(([, { type }]) => type === "directory").map(([path]) => `${path}/`);
  return dice.pick(["", ...directories]) + nameOf(dice);
}

/** A path that could take another name; undefined if there is none. */
export function linkableIn(dice, files) {
  return dice.pick([...files].filter(([, { type }]) => type !== "directory"))?.[0];
}

/** A copy of a tree with some paths added, replaced, linked or deleted. */
export function edited(dice, base = new Map()) {
  const files = new Map(base);
  for (let left = 1 + dice.below(7); left > 0; left--) {
    const path = placeIn(dice, files);
    const linked = dice.chance(0.2) ? files.get(linkableIn(dice, files)) : undefined;
    removeBelow(files, path);
    if (files.has(path) && dice.chance(0.5)) files.delete(path);
    else files.set(path, linked ?? inodeOf(dice));
  }
  return files;
}
