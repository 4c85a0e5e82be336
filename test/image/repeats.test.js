import { expect, test } from "vitest";
import { Forge, frameOf, imageOf, packOf } from "../format/second-implementation.js";
import { refusal } from "../support/sandbox.js";
import { importBytes, otherHost } from "./hosts.js";

test("an image that repeats an object is refused, since a few bytes of that could fill the memory", async () => {
  const forge = new Forge();
  const snapshots = [forge.snapshot(forge.directory([{ name: "f", ...forge.content("x") }]))];
  const frames = [frameOf([...forge.objects.values()]), frameOf([Buffer.from("x")])];
  const image = imageOf(Buffer.from(JSON.stringify({ snapshots, base: null })), packOf(frames));
  expect((await refusal(importBytes(await otherHost(), image), "INVALID_IMAGE")).message).toMatch(/twice/);
});
