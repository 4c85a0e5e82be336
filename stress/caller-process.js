/** The far end of a `Caller`. It writes synchronously, so what the other end has read is all that happened. */
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { openStore } from "varve";
import { CALLS } from "./calls.js";

let store;

function tell(message) {
  const bytes = Buffer.from(`${JSON.stringify(message)}\n`);
  for (let done = 0; done < bytes.length; ) done += writeSync(1, bytes, done);
}

async function perform(path, name, args) {
  store ??= await openStore(path);
  if (name !== "close") return CALLS[name](store, ...args);
  await store.close();
  store = undefined;
}

for await (const line of createInterface({ input: process.stdin })) {
  tell("begun");
  await perform(...JSON.parse(line)).then(
    (result) => tell({ result }),
    (error) => tell({ error: { code: error.code, details: error.details, text: inspect(error, { depth: 4 }) } }),
  );
}
