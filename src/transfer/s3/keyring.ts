/** Lists, adds and removes the keys of an encrypted remote. They are in its state, so nothing else is rewritten. */
import type { RemoteKey } from "../../api/remote.js";
import { invalid } from "../../errors.js";
import { describeSlot, tryKey } from "../encryption/header.js";
import { UserKey } from "../encryption/key.js";
import { NODE_CIPHERS } from "../encryption/node-ciphers.js";
import { headerOf, newSlot } from "../encryption/write.js";
import type { Client } from "./client.js";
import type { Keyring } from "./encrypted-bucket.js";
import type { Epoch } from "./epoch.js";
import { AGAIN, acrossEpochs, checkConditions, ensureState, readState, waitForGc, writeState } from "./state.js";

function describe(slot: Uint8Array, keyring: Keyring): RemoteKey {
  const { createdAt, ...key } = describeSlot(slot);
  return { ...key, createdAt: new Date(createdAt).toISOString(), inUse: slot === keyring.slot };
}

async function keyringOf(client: Client): Promise<Keyring | undefined> {
  const epoch = await readState(client);
  if (client.remote.encrypted) return epoch?.state.keyring;
  const message = `${client.remote.url} was opened without a key. A remote is encrypted only if its first push has one.`;
  throw invalid(message, { reason: "missing-key" });
}

/** Writes the slots that `change` returns, until it returns none. */
async function changeSlots(
  first: Epoch,
  change: (keyring: Keyring) => Promise<Uint8Array[] | undefined>,
): Promise<void> {
  await acrossEpochs(first, async (seen) => {
    const { client, state, etag } = await waitForGc(seen);
    const keyring = state.keyring as Keyring;
    const slots = await change(keyring);
    if (!slots) return undefined;
    return (await writeState(client, { ...state, keyring: { ...keyring, header: headerOf(slots) } }, etag))
      ? undefined
      : AGAIN;
  });
}

export async function listKeys(client: Client): Promise<RemoteKey[]> {
  const keyring = await keyringOf(client);
  return keyring?.header.slots.map((slot) => describe(slot, keyring)) ?? [];
}

export async function addKey(client: Client, text: string): Promise<RemoteKey> {
  const key = new UserKey(text, NODE_CIPHERS);
  await keyringOf(client);
  let added!: RemoteKey;
  await changeSlots(await ensureState(client), async (keyring) => {
    const present = await tryKey(keyring.header, key, NODE_CIPHERS);
    const slot = present?.slot ?? (await newSlot(keyring.master, key));
    added = describe(slot, keyring);
    return present ? undefined : [...keyring.header.slots, slot];
  });
  return added;
}

/** The key in use stays, which shows that someone can still open the remote. */
export async function removeKey(client: Client, id: string): Promise<RemoteKey> {
  const { url } = client.remote;
  const key = (await listKeys(client)).find((each) => each.id === id);
  // What was given is not repeated, since it may be the key itself.
  if (!key)
    throw invalid(`${url} has no key with that id. List its keys to see their ids.`, { reason: "no-such-key" });
  await checkConditions(client);
  await changeSlots((await readState(client)) as Epoch, async ({ header, slot }) => {
    if (describeSlot(slot).id === id) {
      const why =
        header.slots.length === 1
          ? "is its only one. Add another, and remove this one with that"
          : "opened it. Remove it with another of its keys";
      throw invalid(`The key ${id} of ${url} ${why}.`, { reason: "key-in-use" });
    }
    const slots = header.slots.filter((each) => describeSlot(each).id !== id);
    return slots.length < header.slots.length ? slots : undefined;
  });
  return key;
}
