import type * as check from "../../api/check.js";
import { invalid } from "../../errors.js";
import { nameAfter } from "../encryption/header.js";
import { keyText, UserKey } from "../encryption/key.js";
import { NODE_CIPHERS } from "../encryption/node-ciphers.js";
import { encryptStream, newMasterKey } from "../encryption/write.js";

export const imageKeys: check.Check = (value, name) => {
  const keys = [value].flat();
  if (keys.length === 0) throw invalid(`${name} must hold at least one key.`, { argument: name });
  for (const key of keys) keyText(key, name);
};

/** Every image has a master key of its own. The keys are checked before any byte is given. */
export async function encryptImage(
  image: AsyncIterable<Uint8Array>,
  keys: string | readonly string[],
): Promise<AsyncIterable<Uint8Array>> {
  const { master, header } = await newMasterKey([keys].flat().map((key) => new UserKey(key, NODE_CIPHERS)));
  async function* blocks(): AsyncGenerator<Uint8Array> {
    yield header.bytes;
    yield* encryptStream(master, nameAfter(header, "image"), image);
  }
  return blocks();
}
