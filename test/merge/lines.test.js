import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { mergeLines } from "../../src/layers/merge/lines.ts";
import { Random } from "../../stress/random.js";
import { needsPrograms } from "../support/needs.js";
import { scratch } from "../support/sandbox.js";

const SOURCE = fileURLToPath(new URL("../../src", import.meta.url));
const merge = (base, ours, theirs, onConflict = "markers", more = {}) =>
  mergeLines({ base, ours, theirs, onConflict, label: "try", ...more });

/** Both sides edit the same few dozen lines. Copies and moves make the repeats among which a diff has a choice. */
function edited(lines, near, random) {
  const result = [...lines];
  for (let edits = 1 + random.below(3); edits > 0; edits--) {
    const [at, count] = [Math.min(result.length, near + random.below(40)), 1 + random.below(4)];
    const from = Math.max(0, at - random.below(10));
    random.pick([
      () => result.splice(at, count),
      () => result.splice(at, random.below(count), `new ${random.below(1e6)}\n`),
      () => result.splice(at, 0, ...result.slice(from, from + count)),
      () => result.splice(at, 0, ...result.splice(from, count)),
    ])();
  }
  return result;
}

test("agrees with git merge-file on seeded edits of real source files", async (context) => {
  needsPrograms(context, "git");
  const [cwd, rounds] = [scratch(), Number(process.env.VARVE_MERGE_ROUNDS ?? 300)];
  const files = readdirSync(SOURCE, { recursive: true }).filter((path) => path.endsWith(".ts"));
  let [clean, disputed] = [0, 0];
  for (let round = 0; round < rounds; round++) {
    const random = new Random("lines", round);
    const lines = readFileSync(join(SOURCE, random.pick(files.sort())), "latin1").split(/(?<=\n)/);
    const near = random.below(lines.length);
    const texts = [lines, edited(lines, near, random), edited(lines, near, random)].map((each) => each.join(""));
    for (const [index, text] of texts.entries()) writeFileSync(join(cwd, `${index}`), text, "latin1");
    const git = spawnSync("git", ["merge-file", "-p", "1", "0", "2"], { cwd, encoding: "latin1" });
    const { text, conflicts } = await merge(...texts);
    if ((git.status === 0) !== (conflicts === 0)) disputed++;
    if (git.status !== 0 || conflicts > 0) continue;
    clean++;
    expect(text, `round ${round}`).toBe(git.stdout);
  }
  expect(clean).toBeGreaterThan(rounds / 3);
  expect(disputed).toBeLessThan(rounds / 50);
});

test.for([
  ["CRLF and mixed endings", "a\r\nb\nc\r\n", "A\r\nb\nc\r\n", "a\r\nb\nC\r\n", "A\r\nb\nC\r\n"],
  ["no final newline", "a\nb\nc", "A\nb\nc", "a\nb\nC", "A\nb\nC"],
  ["a final newline that is added", "a\nb\nc", "A\nb\nc", "a\nb\nc\n", "A\nb\nc\n"],
  [
    "a BOM and invalid UTF-8",
    "\xef\xbb\xbfa\n\xff\nc\n",
    "\xef\xbb\xbfA\n\xff\nc\n",
    "\xef\xbb\xbfa\n\xff\n\xc3\n",
    "\xef\xbb\xbfA\n\xff\n\xc3\n",
  ],
  ["the same change on both sides", "a\nb\nc\nd\n", "A\nb\nc\nd\n", "A\nb\nc\nD\n", "A\nb\nc\nD\n"],
])("keeps %s", async ([, base, ours, theirs, text]) => {
  expect(await merge(base, ours, theirs)).toEqual({ text, conflicts: 0 });
});

test("a side decides only the lines that conflict, and markers hold only those that differ", async () => {
  const texts = ["1\n2\n3\n4\n5\n", "A\n2\nboth\nours\n4\n5\n", "1\n2\nboth\ntheirs\n4\nB\n"];
  expect(await merge(...texts, "ours")).toEqual({ text: "A\n2\nboth\nours\n4\nB\n", conflicts: 1 });
  expect((await merge(...texts, "theirs")).text).toBe("A\n2\nboth\ntheirs\n4\nB\n");
  expect((await merge(...texts)).text).toBe(
    "A\n2\nboth\n<<<<<<< workspace\nours\n=======\ntheirs\n>>>>>>> try\n4\nB\n",
  );
});

test("markers take the file's line ending, and lines of their own", async () => {
  expect((await merge("1\r\n2", "1\r\na", "1\r\nb")).text).toBe(
    "1\r\n<<<<<<< workspace\r\na\r\n=======\r\nb\r\n>>>>>>> try\r\n",
  );
});

test("gives up on binary files and on too many edits, among which new lines do not count", async () => {
  expect(await merge("a\nb\nc\n", "A\nb\nc\n", "a\nb\n\0\n")).toBe("binary");
  const lines = Array.from({ length: 50 }, (_, i) => `${i}\n`);
  const [base, few] = [lines.join(""), { maxEdits: 10 }];
  expect(await merge(base, lines.toReversed().join(""), `${base}end\n`, "fail", few)).toBe("too-large");
  const more = "new\n".repeat(200_000);
  expect((await merge(base, more + base, `${base}end\n`, "fail", few)).text === `${more}${base}end\n`).toBe(true);
});
