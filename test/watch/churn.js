/** For each number that it is sent, makes that many seeded changes in a directory, and answers. */
import * as fs from "node:fs";

const [root, outside, seed, links] = process.argv.slice(2);
let state = Number(seed);
const below = (count) => {
  state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
  return Math.floor((state / 2 ** 32) * count);
};
const pick = (items) => items[below(items.length)];
const directory = () => Array.from({ length: 1 + below(3) }, () => pick(["a", "b", "c", "x"])).join("/");
const file = () => `${directory()}/${pick(["f", "g", "h"])}`;
const top = () => (below(8) === 0 ? outside : root);
const [someFile, someDirectory] = [() => `${top()}/${file()}`, () => `${top()}/${directory()}`];
const any = () => pick([someFile, someDirectory])();
const isPlain = (path) => fs.lstatSync(path).isFile();
const held = [];

const CHANGES = [
  () => fs.mkdirSync(someDirectory(), { recursive: true }),
  () => fs.mkdirSync(someDirectory(), { recursive: true }),
  () => fs.writeFileSync(someFile(), String(state).repeat(pick([1, 1, 1, 900]))),
  () => fs.writeFileSync(someFile(), String(state)),
  () => fs.appendFileSync(someFile(), "more"),
  () => fs.truncateSync(someFile(), below(9)),
  () => fs.renameSync(someFile(), someFile()),
  () => fs.renameSync(someDirectory(), someDirectory()),
  () => fs.renameSync(any(), any()),
  () => fs.rmSync(below(4) === 0 ? any() : someFile(), { recursive: true }),
  () => fs.chmodSync(any(), 0o700 | below(64)),
  () => fs.utimesSync(any(), below(1e9), below(1e9)),
  () => fs.symlinkSync(`/nowhere/${state}`, someFile()),
  () => held.push(fs.openSync(someFile(), "r+")) > 5 && fs.closeSync(held.shift()),
  () => held.length > 0 && fs.writeSync(pick(held), String(state), 0),
  (path = someFile()) => links === "true" && isPlain(path) && fs.linkSync(path, someFile()),
];

process.on("message", (count) => {
  for (let left = count; left > 0; left--) {
    try {
      pick(CHANGES)();
    } catch (error) {
      if (!error.syscall) throw error;
    }
  }
  process.send("done");
});
