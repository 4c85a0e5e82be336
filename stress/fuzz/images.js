/** Makes varve images, from the pages up, with faults under valid checksums. */
import { cut, EMPTY, Forge, frameOf, imageOf, packOf } from "../../test/format/second-implementation.js";
import { BAD_NAMES, CANARY, edited, FURTHEST_TIME, inodeOf, withLinks } from "./files.js";

const bytesOf = (text) => Buffer.from(text, "latin1");
const manyXattrs = (count, name, value) =>
  Array.from({ length: count }, (_, i) => [`user.${1000 + i}${"n".repeat(name)}`, "v".repeat(value)]);
const BAD_XATTRS = [
  [["", "v"]],
  [["user.\0", ""]],
  [
    ["user.b", ""],
    ["user.a", ""],
  ],
  [
    ["user.a", "1"],
    ["user.a", "2"],
  ],
  [["no-namespace", ""]],
  [["security.selinux", "label"]],
  [["system.posix_acl_access", "\x02\0\0\0"]],
];
const HUGE_XATTRS = [
  manyXattrs(1, 247, 0),
  manyXattrs(1, 0, 65536),
  manyXattrs(1, 0, 65537),
  manyXattrs(17, 0, 65536),
  manyXattrs(300, 240, 0),
];
const ODD_PATTERNS = [
  "",
  "#",
  "[",
  "\\",
  "[z-a]",
  "\0",
  "!*",
  "*",
  "a\nb",
  "?".repeat(60_000),
  `${"**/a/".repeat(20)}b`,
];
const EDGES = [0, 1, 2 ** 32 - 1, 2 ** 32, 2 ** 53 - 1, 2 ** 53];

export class WildForge extends Forge {
  #dice;

  constructor(dice) {
    super();
    this.#dice = dice;
  }

  /** Whoever refers to a damaged object gets its true hash. */
  put(bytes) {
    const dice = this.#dice;
    const hash = super.put(dice.orDamaged(bytes, 4));
    if (!dice.isFault()) return hash;
    return dice.chance(0.5) ? dice.bytes(32) : Buffer.from(dice.pick([...this.objects.keys()]), "hex");
  }

  #near(number) {
    return this.#dice.isFault()
      ? this.#dice.pick([number + 1, Math.max(0, number - 1), this.#dice.pick(EDGES)])
      : number;
  }

  #extents(data) {
    const dice = this.#dice;
    if (!dice.isFault(2)) return cut(data);
    // Cut elsewhere than the format says, and at times into enough extents for a branch.
    const extent = () =>
      dice.chance(0.5)
        ? { length: dice.pick([0, 1, 4095, 4096, 4096, 4096, 2 ** 40]) }
        : { length: 3, bytes: dice.bytes(3) };
    return dice.chance(0.8)
      ? dice.some(4, extent)
      : dice.some(300, (i) => (i % 2 ? { length: 4096 } : { length: 1, bytes: Buffer.of(i % 7) }));
  }

  entry(name, inode, paths = ["a"]) {
    const dice = this.#dice;
    const { mtime, mtimeNs, data, target } = inode;
    const content = data && this.content(data, this.#extents(data));
    const link = dice.isFault(2)
      ? dice.pick([dice.pick(paths), dice.pick(paths), "", `a/${CANARY}`, "a//b", ".."])
      : inode.link;
    const xattrs = dice.isFault(0.05) ? dice.pick(HUGE_XATTRS) : dice.or(inode.xattrs, BAD_XATTRS);
    return {
      ...inode,
      ...(data && { ...content, size: this.#near(content.size), listed: dice.or(content.listed, [true, false]) }),
      name: bytesOf(dice.or(name, BAD_NAMES)),
      link: link && bytesOf(link),
      mode: dice.or(inode.mode, [0, 0o7777, 0o10000]),
      uid: this.#near(inode.uid),
      mtimeNs: BigInt(dice.or(mtime, [FURTHEST_TIME + 1, -FURTHEST_TIME - 1])) * 10n ** 9n + BigInt(mtimeNs),
      xattrs: xattrs.map((pair) => pair.map(bytesOf)),
      target: target && bytesOf(dice.or(target, ["", "\0", "t".repeat(4095), "t".repeat(4096)])),
    };
  }

  directory(entries) {
    const dice = this.#dice;
    const tree = super.directory(
      dice.isFault() ? entries.toSpliced(dice.below(entries.length), 0, ...entries.slice(-1)) : entries,
    );
    const total = dice.pick(["entries", "files", "bytes"]);
    return tree.hash ? { ...tree, [total]: this.#near(tree[total]) } : tree;
  }

  /** `files` is a Map from paths to inodes. */
  tree(files) {
    const listing = withLinks(files);
    const paths = listing.map(([path]) => path);
    const below = (prefix) => {
      const here = listing.filter(([path]) => path.startsWith(prefix) && !path.includes("/", prefix.length));
      const entryOf = ([path, inode]) => ({
        ...this.entry(path.slice(prefix.length), inode, paths),
        ...(inode.type === "directory" && { tree: below(`${path}/`) }),
      });
      return this.directory(here.map(entryOf));
    };
    return below("");
  }

  /** A directory that needs a branch, with few faults for its size. */
  wide() {
    const inode = { ...inodeOf(this.#dice, "fifo"), mtimeNs: 0n, xattrs: [] };
    return this.directory(
      Array.from({ length: 70 + this.#dice.below(200) }, (_, i) => ({ ...inode, name: `f${1000 + i}` })),
    );
  }

  /** A few pages that stand for very many entries, or for very many levels. */
  bomb() {
    const [levels, names] = this.#dice.pick([
      [3, "abc"],
      [12, "abcdefghij"],
      [52, "ab"],
      [60, "ab"],
      [100, "a"],
    ]);
    let tree = EMPTY;
    for (let i = 0; i < levels; i++)
      tree = super.directory([...names].map((name) => ({ name, type: "directory", mode: 0o755, tree })));
    return tree;
  }
}

/** Objects in frames of any size and kind, compressed or not. */
export function framesOf(dice, objects) {
  const frames = [];
  for (const rest = [...objects]; rest.length > 0; ) {
    const some = rest.splice(0, 1 + dice.below(dice.pick([2, 20, 2000])));
    if (dice.isFault()) some.push(dice.pick([Buffer.alloc(0), dice.pick(objects), dice.bytes(9)]));
    const frame = frameOf(some, {
      kind: 1 + dice.below(3),
      compress: dice.chance(0.4),
      edit: (raw) => dice.orDamaged(raw),
    });
    frames.push({ ...frame, bytes: dice.orDamaged(frame.bytes) });
  }
  return frames;
}

export function wildPack(dice, objects) {
  const header = { packVersion: dice.isFault(0.3) ? dice.pick([0, 2]) : 1, cipher: Number(dice.isFault(0.2)) };
  return dice.orDamaged(packOf(framesOf(dice, objects), { ...header, edit: (index) => dice.orDamaged(index) }));
}

/** The fields of a snapshot that are not its content. */
export function fieldsOf(dice, earlier) {
  const id = () => dice.bytes(16).toString("hex");
  const path = () => ({ path: dice.pick(["a", "é/\udcff"]), area: dice.pick(["files", "state"]) });
  const own = id();
  return {
    id: dice.or(own, [...earlier, own.toUpperCase()]),
    ancestors: [...dice.some(1, id), ...dice.or(earlier.toReversed(), [[own], [...earlier, ...earlier]])],
    name: dice.pick([null, "name", "é 😀"]),
    description: dice.pick([null, "", "two\nlines \ud800"]),
    labels: dice.pick([{}, { a: "b" }, JSON.parse('{"__proto__":"x"}')]),
    config: dice.pick([null, { a: [1, { b: null }] }, { oci: { config: { Env: [] } } }]),
    createdAt: dice.pick([0, 1.7e12, -8.64e15, 8.64e15]),
    workspace: dice.pick([null, id()]),
    exclude: dice.some(1, () => dice.or("*.log", ODD_PATTERNS)),
    ignored: dice.some(1, () => dice.or("/build/**/x", ODD_PATTERNS)),
    maxFileSize: dice.or(dice.pick([null, 2 ** 40]), [0]),
    skipped: dice.some(1, () => ({ ...path(), reason: "socket" })),
    unstable: dice.some(1, path),
  };
}

/** A chain of snapshots, and the objects that they need. With `base`, the first is an edit of its files. */
export function snapshotsOf(dice, base) {
  const forge = new WildForge(dice);
  const snapshots = [];
  let files = base?.files;
  do {
    files = edited(dice, files);
    const tree = dice.isFault(0.5) ? forge.bomb() : dice.chance(0.02) ? forge.wide() : forge.tree(files);
    const earlier = [...(base ? [base.id] : []), ...snapshots.map(({ id }) => id)];
    snapshots.push(
      forge.snapshot(tree, fieldsOf(dice, earlier), dice.chance(0.1) ? forge.tree(edited(dice)) : EMPTY),
    );
  } while (dice.chance(0.25));
  return { snapshots, objects: forge.objects };
}

/** With `base`, it is thin. `manifest` and `objects` are what it holds, if it can be read at all. */
export function wildImage(dice, base) {
  const { snapshots, objects } = snapshotsOf(dice, base);
  const manifest = dice.json({ snapshots, base: base ? { id: base.id, digest: base.digest } : null }, 2);
  const brought = [...objects].filter(([hex]) => !base?.objects.has(hex)).map(([, object]) => object);
  const image = imageOf(manifest, wildPack(dice, brought), dice.isFault(0.3) ? dice.pick([0, 2]) : 1);
  return { image: dice.orDamaged(image), manifest, objects: new Map([...(base?.objects ?? []), ...objects]) };
}
