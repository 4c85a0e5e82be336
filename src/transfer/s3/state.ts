/**
 * The state key marks a prefix as a remote, and orders pushes and gcs. A push writes it only to create the remote,
 * before the first history, or to break a stale gc lock.
 */
import { corrupt, damageIn, invalid, quote, VarveError } from "../../errors.js";
import { isId, newId } from "../../platform/ids.js";
import { isEncrypted, missingKey, notEncrypted } from "../encryption/header.js";
import { newMasterKey } from "../encryption/write.js";
import { noConditionalWrites } from "./bucket.js";
import type { Client } from "./client.js";
import { MAX_DOCUMENT_BYTES, STATE, type State } from "./documents.js";
import { encryptState } from "./encrypted-bucket.js";
import { Epoch } from "./epoch.js";
import { PACKS, PROBE, PROBE_KEY, STATE_KEY, WRONG_ETAG } from "./keys.js";

/** How many times a call starts over because other hosts changed the remote while it ran. */
export const MAX_ROUNDS = 10;
/** Keeps the backoff under a second. */
const MAX_POLL_ROUND = 3;

async function decodeState({ remote }: Client, bytes: Uint8Array): Promise<State> {
  const { url, encrypted, codec } = remote;
  if (encrypted && isEncrypted(bytes)) {
    const { plain, keyring } = await encrypted.openState(bytes, url);
    return { ...STATE.decode(plain, codec), keyring };
  }
  if (isEncrypted(bytes)) throw missingKey(url);
  const state = STATE.decode(bytes, codec);
  if (encrypted) throw notEncrypted(url);
  return state;
}

async function fetchState(client: Client): Promise<Epoch | undefined> {
  const found = await client.get(STATE_KEY, MAX_DOCUMENT_BYTES);
  return found && new Epoch(client, await decodeState(client, found.bytes), found.etag, found.modifiedAt);
}

/** Undefined if nothing has been pushed yet. */
export async function readState(client: Client): Promise<Epoch | undefined> {
  const epoch = await fetchState(client);
  if (epoch) return epoch;
  // Web consoles create a key with the name of the prefix itself, to show a folder.
  const names = (await client.list("", 3))
    .map(({ name }) => name)
    .filter((name) => name !== "" && name !== PROBE_KEY);
  const [first] = names;
  if (first === undefined) return undefined;
  const created = await fetchState(client);
  if (created) return created;
  if (names.some((name) => name.startsWith(PACKS) && isId(name.slice(PACKS.length))))
    throw corrupt(`${STATE_KEY} is missing`);
  const { url } = client.remote;
  const message = `${url} is not a varve remote, and not empty: it holds ${quote(first)}. Choose another prefix.`;
  throw invalid(message, { reason: "foreign", remote: url });
}

/** Reads the state of a remote that is known to have one, so a missing state is damage. */
export async function rereadState(client: Client): Promise<Epoch> {
  const epoch = await fetchState(client);
  if (!epoch) throw corrupt(`${STATE_KEY} is missing`);
  return epoch;
}

/** Replaces the state that had this ETag. Undefined if another host has changed it since. */
export async function writeState(
  client: Client,
  fields: Omit<State, "token">,
  old: string | null,
): Promise<Epoch | undefined> {
  const state = { ...fields, token: newId() };
  const plain = STATE.encode(state, client.remote.codec);
  const etag = await client.swap(STATE_KEY, state.keyring ? encryptState(plain, state.keyring) : plain, old);
  const now = etag === undefined ? await rereadState(client) : new Epoch(client, state, etag);
  return now.state.token === state.token ? now : undefined;
}

/**
 * Throws if the server ignores conditional writes, as some do without any error. If the probe key already exists,
 * one request is enough to tell.
 */
export async function checkConditions(client: Client, { thorough = false } = {}): Promise<void> {
  const { remote } = client;
  if (remote.singleWriter || remote.isProbed) return;
  const isRefused = async (etag: string | null): Promise<boolean> =>
    (await client.put(PROBE_KEY, PROBE, etag)) === undefined;
  if (thorough || !(await isRefused(WRONG_ETAG))) {
    // After this request the key exists, whatever the response.
    await isRefused(null);
    if (!((await isRefused(null)) && (await isRefused(WRONG_ETAG)))) {
      await client.remove(PROBE_KEY);
      throw noConditionalWrites(remote.url);
    }
  }
  remote.isProbed = true;
}

/** Reads the state for a push. The first push creates it. */
export async function ensureState(client: Client): Promise<Epoch> {
  const epoch = await readState(client);
  await checkConditions(client, { thorough: !epoch });
  if (epoch) return epoch;
  const { encrypted } = client.remote;
  const made = encrypted && (await newMasterKey([encrypted.key]));
  const keyring = made && { ...made, slot: made.header.slots[0] as Uint8Array };
  const created = await writeState(client, { epoch: 0, index: [], liveSet: null, gcLocked: false, keyring }, null);
  if (created && keyring) encrypted.use(keyring);
  return created ?? rereadState(client);
}

/**
 * Waits while a gc holds the gc lock. After `lockTimeoutMs` the gc may have crashed, so the lock is broken, which
 * makes that gc's final write fail.
 */
export async function waitForGc(first: Epoch): Promise<Epoch> {
  const { client } = first;
  let [epoch, since] = [first, performance.now()];
  for (let round = 0; epoch.state.gcLocked; round++) {
    // The server's timestamp counts too, so that calls which give up sooner do not each restart the wait.
    const age = Math.max(performance.now() - since, Date.now() - epoch.writtenAt);
    if (age < client.remote.lockTimeoutMs) await client.backOff(Math.min(round, MAX_POLL_ROUND));
    else await writeState(client, { ...epoch.state, gcLocked: false }, epoch.etag);
    const { token } = epoch.state;
    epoch = await rereadState(client);
    if (epoch.state.token !== token) since = performance.now();
  }
  return epoch;
}

/** Makes the state say that there are histories. Undefined if another host has changed it since. */
export async function withHistories(epoch: Epoch): Promise<Epoch | undefined> {
  const { client, state, etag } = epoch;
  return state.hasHistories ? epoch : writeState(client, { ...state, hasHistories: true }, etag);
}

/** Whether no gc has ended this epoch or is about to. If so, every later gc will see the records that exist now. */
export async function isCurrentEpoch({ client, number }: Epoch): Promise<boolean> {
  return (await waitForGc(await rereadState(client))).number === number;
}

/** Returned by the `work` of `acrossEpochs` to start over, for example because a gc has ended the epoch. */
export const AGAIN = Symbol("again");

/**
 * Runs `work` again until no gc interferes. A damage error is thrown only if the epoch has not changed, since a gc
 * may have deleted the data that `work` was reading.
 */
export async function acrossEpochs<Result>(
  first: Epoch,
  work: (epoch: Epoch) => Promise<Result | typeof AGAIN>,
): Promise<Result> {
  const { client } = first;
  for (let round = 0, epoch = first; round < MAX_ROUNDS; round++) {
    let damage: unknown;
    try {
      const result = await work(epoch);
      if (result !== AGAIN) return result;
    } catch (error) {
      if (damageIn(error) === undefined) throw error;
      damage = error;
    }
    const { number } = epoch;
    epoch = await rereadState(client);
    if (damage && epoch.number === number) throw damage;
  }
  throw contention(client);
}

export function contention({ remote: { url } }: Client): VarveError {
  const message = `Other hosts changed ${url} ${MAX_ROUNDS} times during this call. Try again, and run gc less often.`;
  return new VarveError("REMOTE_CONFLICT", message, { reason: "contention", remote: url }, { retryable: true });
}
