import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk } from "../support/disk.js";
import { open, refusal, sandbox } from "../support/sandbox.js";
import { KiB, openIn } from "./support.js";

const PACK_HEADER = 32;
const FRAME_HEADER = 16;
const CHUNKS = 1;

/** Where the first frame of chunks is. */
function findFrame(storePath) {
  const packs = join(storePath, "packs");
  for (const name of fs.readdirSync(packs, { recursive: true }).filter((each) => each.endsWith(".pack"))) {
    const bytes = fs.readFileSync(join(packs, name));
    for (let at = PACK_HEADER; bytes[at] !== 0xff; ) {
      const end = at + FRAME_HEADER + bytes.readUInt32LE(at + 4);
      if (bytes[at] === CHUNKS) return { path: join(packs, name), bytes, frame: bytes.subarray(at, end) };
      at = end;
    }
  }
  throw new Error("There is no frame of chunks.");
}

const DAMAGE = {
  "a wrong byte": (frame) => frame.fill(~frame[frame.length >> 1], frame.length >> 1, (frame.length >> 1) + 1),
  "zeros for a body": (frame) => frame.fill(0, FRAME_HEADER),
  "the other codec": (frame) => frame.fill(frame[1] ^ 1, 1, 2),
  "the highest count": (frame) => frame.fill(0xff, 2, 4),
  "the highest raw length": (frame) => frame.fill(0xff, 8, 12),
  "a raw length that is too short": (frame) => frame.writeUInt32LE(frame.readUInt32LE(8) - 1, 8),
  "a wrong end": (frame) => frame.fill(0xff, frame.length - 8),
};

test.for([
  ["raw", (seed) => noise(100 * KiB, seed)],
  ["compressed", (seed) => noise(50 * KiB, seed).toString("hex")],
])("a fork from a damaged %s frame is refused, and leaves nothing", async ([, contentOf]) => {
  const { root, store: first, ws } = await sandbox({ a: contentOf(1), "d/b": contentOf(2), c: contentOf(3) });
  const { id } = await ws.snapshot();
  await first.close();
  const { path, bytes, frame } = findFrame(join(root, "store"));
  const sound = Buffer.from(frame);

  const fork = async () => {
    const store = await open(join(root, "store"));
    return store.workspaces.create({ from: id, path: join(root, "fork") }).finally(() => store.close());
  };
  for (const [name, damage] of Object.entries(DAMAGE)) {
    damage(frame);
    fs.writeFileSync(path, bytes);
    await refusal(fork(), "CORRUPT_DATA");
    expect(fs.readdirSync(root).sort(), name).toEqual(["main", "store"]);
    expect(openIn(root), name).toEqual([]);
    sound.copy(frame);
  }
  fs.writeFileSync(path, bytes);
  await fork();
  expect(readDisk(join(root, "fork"))).toEqual(readDisk(ws.path));
});
