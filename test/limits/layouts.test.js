import { join } from "node:path";
import { exportImage } from "varve";
import { expect, test } from "vitest";
import { member, tarOf } from "../archive/support.js";
import { sha256 } from "../format/second-implementation.js";
import { imageOf, importBytes, otherHost } from "../image/hosts.js";
import { scratch } from "../support/sandbox.js";
import { forged, MiB, overLimit } from "./support.js";

/** The tar of a layout that lists one empty layer many times. */
function layoutOf(count, fields) {
  const members = [];
  const blob = (type, text) => {
    const hex = sha256(text).toString("hex");
    members.push(member(`blobs/sha256/${hex}`, text));
    return { mediaType: `application/vnd.oci.image.${type}`, digest: `sha256:${hex}`, size: text.length };
  };
  const layers = Array(count).fill(blob("layer.v1.tar", "\0".repeat(1024)));
  const rootfs = { diff_ids: layers.map(({ digest }) => digest) };
  const config = blob("config.v1+json", JSON.stringify({ ...fields, rootfs }));
  const manifests = [blob("manifest.v1+json", JSON.stringify({ schemaVersion: 2, config, layers }))];
  const index = member("index.json", JSON.stringify({ schemaVersion: 2, manifests }));
  return tarOf(member("oci-layout", '{"imageLayoutVersion":"1.0.0"}'), index, ...members);
}

test("a layout is refused for its layers, its config, or the one times the other", async () => {
  const store = await otherHost();
  await overLimit(importBytes(store, layoutOf(10_001)), "layers", 10_000);
  await overLimit(importBytes(store, layoutOf(1, { note: "n".repeat(MiB) })), "json", MiB);
  await overLimit(importBytes(store, layoutOf(257, { note: "n".repeat(MiB / 2) })), "config", 128 * MiB);
  await overLimit(importBytes(store, layoutOf(1, { history: ["n".repeat(4 * MiB)] })), "manifest", 4 * MiB);
  expect((await importBytes(store, layoutOf(130))).added).toHaveLength(130);
});

test("an export refuses a history that an import would, and a squashed one goes through", async () => {
  const store = await otherHost();
  await importBytes(
    store,
    forged(() => Array(65).fill([]), { description: "d".repeat(65536) }),
  );
  await overLimit(exportImage(store, "s64", join(scratch(), "oci"), { format: "oci" }), "manifest", 4 * MiB);
  const squashed = await imageOf(store, "s64", { format: "oci", squash: true });
  expect((await importBytes(store, squashed)).added).toHaveLength(1);
});
