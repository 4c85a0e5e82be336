import { writeFileSync } from "node:fs";
import { bytesToText, openStore, textToBytes } from "varve";
import { expect, test } from "vitest";
import { collect, refusal, sandbox } from "../support/sandbox.js";

test("a name that is not UTF-8 goes to node:fs and back", async () => {
  const { ws } = await sandbox();
  const name = Buffer.from([0x63, 0xe9, 0xc3, 0xa9, 0xed, 0xa0, 0x80]);
  writeFileSync(Buffer.concat([Buffer.from(`${ws.path}/`), name]), "");
  const [{ path }] = await collect(ws.changes());
  expect(path).toBe("c\udce9é\udced\udca0\udc80");
  expect(textToBytes(path)).toEqual(name);
  expect(bytesToText(Uint8Array.from([0, ...name]).subarray(1))).toBe(path);
  expect(bytesToText(Buffer.from("\ufeffé"))).toBe("\ufeffé");
  for (const wrong of [() => textToBytes("\ud800"), () => textToBytes(name), () => bytesToText(path)])
    expect(wrong).toThrow(expect.objectContaining({ code: "INVALID_ARGUMENT" }));
});

test("details.argument is the name of the parameter or option", async () => {
  const { store, ws } = await sandbox();
  const calls = [
    ["path", "INVALID_ARGUMENT", () => openStore("")],
    ["ref", "INVALID_ARGUMENT", () => store.snapshots.get("")],
    ["maxFileSize", "INVALID_ARGUMENT", () => ws.update({ maxFileSize: "large" })],
    ["undoMaxAge", "INVALID_ARGUMENT", () => ws.update({ undoMaxAge: "old" })],
    ["labels", "LIMIT_EXCEEDED", () => ws.update({ labels: { key: "x".repeat(70_000) } })],
    ["exclude", "LIMIT_EXCEEDED", () => ws.update({ exclude: ["x".repeat(5000)] })],
  ];
  for (const [argument, code, call] of calls) expect((await refusal(call(), code)).details.argument).toBe(argument);
});
