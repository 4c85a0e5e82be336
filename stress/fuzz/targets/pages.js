/** Roots, pages and entries, each against the reference reader. */
import assert from "node:assert/strict";
import { EMPTY, Forge } from "../../../test/format/second-implementation.js";
import { inodeOf, nameOf } from "../files.js";
import { WildForge } from "../images.js";
import * as reference from "../reference.js";
import { agree } from "../verdict.js";

const lastOf = (forge) => [...forge.objects.values()].at(-1);
const numberOf = (dice) => dice.or(1 + dice.below(2 ** dice.below(45)), [0, 2 ** 53 - 1, 2 ** 53]);

export function roots({ varve, dice }) {
  const tree = () => {
    const entries = numberOf(dice);
    return dice.chance(0.3)
      ? EMPTY
      : {
          entries,
          files: dice.or(dice.below(entries), [entries + 1]),
          bytes: numberOf(dice),
          hash: dice.bytes(32),
        };
  };
  const bytes = dice.orDamaged(Buffer.from(new Forge().snapshot(tree(), {}, tree()).roots, "hex"), 4);
  const hex = dice.orDamaged(Buffer.from(bytes.toString("hex"))).toString();
  return agree(
    dice,
    () => reference.readRoots(hex),
    () => {
      const parsed = varve.parseRoots(hex);
      assert.equal(varve.formatRoots(parsed), hex, "The same roots have two spellings.");
      return parsed;
    },
  );
}

export function directoryPages({ varve, dice }) {
  const forge = new WildForge(dice);
  const names = [...new Set([nameOf(dice), ...dice.some(3, () => nameOf(dice))])].sort();
  const entry = (name) => {
    const inode = inodeOf(dice);
    const tree = inode.type === "directory" ? { entries: 3, files: 1, bytes: 9, hash: dice.bytes(32) } : undefined;
    return { ...forge.entry(name, { ...inode, link: !tree && dice.chance(0.2) ? "a/b" : "" }), tree };
  };
  if (dice.chance(0.03)) forge.wide();
  else forge.directory(names.map(entry));
  const page = dice.orDamaged(lastOf(forge), 12);
  return agree(
    dice,
    () => reference.readDirectoryPage(page),
    () => {
      const parsed = varve.decodeDirectoryPage(page);
      if (parsed.entries)
        assert(
          page.subarray(2).equals(varve.encodeEntries(parsed.entries)),
          "The same entries have two spellings.",
        );
      return parsed;
    },
  );
}

export function extentPages({ varve, dice }) {
  const forge = new Forge();
  const extent = () => ({ length: numberOf(dice), bytes: dice.chance(0.5) ? dice.bytes(4) : undefined });
  const { size } = forge.content("", [extent(), extent(), ...dice.some(dice.chance(0.03) ? 120 : 3, extent)]);
  const [page, length] = [dice.orDamaged(lastOf(forge), 6), Math.min(size, 2 ** 53 - 1)];
  return agree(
    dice,
    () => reference.readExtentPage(page, length),
    () => varve.readExtentPage({ get: async () => page }, { length, hash: "" }),
  );
}
