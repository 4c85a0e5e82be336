import { expect, test } from "vitest";
import { importBytes, otherHost } from "../image/hosts.js";
import { refusal, sandbox, write } from "../support/sandbox.js";
import { forged, overLimit } from "./support.js";

test.for([
  ["would not compile", "?".repeat(60_000), 4096],
  ["would take for ever to match", `${"**/a/".repeat(20)}b`, 2],
  ["has one globstar too many", "a/**/b/**/c/**/d", 2],
])("a pattern that %s is refused from the host, an ignore file and an image", async ([, pattern, max]) => {
  const { ws } = await sandbox({ a: "a" }, { ignoreFile: ".ignore" });
  await overLimit(ws.update({ exclude: [`*.log\n${pattern}`] }), "pattern", max);
  write(ws.path, { ".ignore": pattern });
  await overLimit(ws.snapshot(), "pattern", max);
  for (const field of ["exclude", "ignored"])
    await refusal(
      importBytes(
        await otherHost(),
        forged(() => [[]], { [field]: [pattern] }),
      ),
      "INVALID_IMAGE",
    );
});

const numbered = (count, make) => Array.from({ length: count }, (_, index) => make(index)).join("\n");

// With a matcher that backtracks, these outlast the test's timeout many times over.
test.for([
  ["globstars in a deep tree", numbered(200, (n) => `**/a/**/a/**/b${n}`), `${"a/".repeat(900)}b7`],
  [
    "globstars and wildcards in a deep tree",
    numbered(200, (n) => `**/*a/**/a*/**/[b]${n}`),
    `${"a/".repeat(900)}b7`,
  ],
  ["many stars on a long name", numbered(200, (n) => `${"*a".repeat(100)}*b${n}`), `${"a".repeat(250)}b7`],
])("%s are matched", async ([, patterns, path]) => {
  const { ws } = await sandbox({ rules: patterns, [path]: "", [`${path}x`]: "" }, { ignoreFile: "rules" });
  expect((await ws.snapshot()).stats.files).toBe(2);
});

test.for([
  ["take too many steps for one name", numbered(200, (n) => `*${"?".repeat(100)}b${n}*`), 100_000],
  ["all apply in one directory", numbered(20_000, (n) => `*.${n}`), 100_000],
  ["have too many names", numbered(200, (n) => `${n}${"/a".repeat(2000)}`), 250_000],
])("patterns that %s are refused", async ([, patterns, max]) => {
  const { ws } = await sandbox({ rules: patterns, ["a".repeat(250)]: "" }, { ignoreFile: "rules" });
  await overLimit(ws.snapshot(), "pattern", max);
});
