import { test } from "vitest";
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
