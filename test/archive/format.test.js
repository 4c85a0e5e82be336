import { join } from "node:path";
import { exportImage, importImage } from "varve";
import { expect, test } from "vitest";
import { imageOf, importBytes } from "../image/hosts.js";
import { refusal, sandbox } from "../support/sandbox.js";

test("an import that names its format takes the input as that, or not at all", async () => {
  const { root, store, ws } = await sandbox({ a: "a" });
  const { id } = await ws.snapshot();
  const formats = ["varve", "tar", "zip", "oci"];
  const inputs = {};
  for (const format of formats) inputs[format] = await imageOf(store, id, { format });
  for (const [made, format] of formats.flatMap((a) => formats.map((b) => [a, b]))) {
    const result = importBytes(store, inputs[made], { format });
    if (made === format || (made === "oci" && format === "tar")) expect((await result).format).toBe(format);
    else await refusal(result, "INVALID_IMAGE");
  }
  const layout = join(root, "layout");
  await exportImage(store, id, layout, { format: "oci", directory: true });
  await refusal(importImage(store, layout, { format: "tar" }), "INVALID_IMAGE");
  expect((await importImage(store, layout, { format: "oci" })).format).toBe("oci");
});
