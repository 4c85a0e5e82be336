/** The one key that makes a prefix a remote, and that orders pushes and gcs. Pushes only read it. */
import { corrupt, damageIn, invalid, quote, VarveError } from "../../errors.js";
import { isId, newId } from "../../platform/ids.js";
import { noConditionalWrites } from "./bucket.js";
import type { Client } from "./client.js";
import { MAX_DOCUMENT_BYTES, STATE, type State } from "./documents.js";
import { Epoch } from "./epoch.js";
import { PACKS, PROBE_KEY, STATE_KEY } from "./keys.js";

const PROBE = Buffer.from("varve writes this to see whether conditions are honoured.\n");
const WRONG_ETAG = `"${"0".repeat(32)}"`;
/** How often a call begins again because gcs keep finishing under it. */
const MAX_ROUNDS = 10;
/** Keeps the pauses under a second. */
const MAX_POLL_ROUND = 3;

async function fetchState(client: Client): Promise<Epoch | undefined> {
  const found = await client.get(STATE_KEY, MAX_DOCUMENT_BYTES);
  return found && new Epoch(client, STATE.decode(found.bytes, client.remote.codec), found.etag, found.modifiedAt);
}

/** Undefined if nothing has been pushed yet. */
export async function readState(client: Client): Promise<Epoch | undefined> {
  const epoch = await fetchState(client);
  if (epoch) return epoch;
  // Consoles make a key of the prefix itself, to show a folder.
  const names = (await client.list("", 3))
    .map(({ name }) => name)
    .filter((name) => name !== "" && name !== PROBE_KEY);
  const [first] = names;
  if (first === undefined) return undefined;
  const created = await fetchState(client);
  if (created) return created;
  if (first.startsWith(PACKS) && isId(first.slice(PACKS.length))) throw corrupt(`${STATE_KEY} is missing`);
  const { url } = client.remote;
  const message = `${url} is not a varve remote, and not empty: it holds ${quote(first)}. Choose another prefix.`;
  throw invalid(message, { reason: "foreign", remote: url });
}

/** For a remote that has been seen to have one. */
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
  const etag = await client.swap(STATE_KEY, STATE.encode(state, client.remote.codec), old);
  const now = etag === undefined ? await rereadState(client) : new Epoch(client, state, etag);
  return now.state.token === state.token ? now : undefined;
}

/** Some servers ignore conditions, and answer as if all were well. Where the probe's key exists, one request tells. */
export async function checkConditions(client: Client, { thorough = false } = {}): Promise<void> {
  const { remote } = client;
  if (remote.singleWriter || remote.isProbed) return;
  const isRefused = async (etag: string | null): Promise<boolean> =>
    (await client.put(PROBE_KEY, PROBE, etag)) === undefined;
  if (thorough || !(await isRefused(WRONG_ETAG))) {
    // Whatever its answer, the key then exists.
    await isRefused(null);
    if (!((await isRefused(null)) && (await isRefused(WRONG_ETAG)))) {
      await client.remove(PROBE_KEY);
      throw noConditionalWrites(remote.url);
    }
  }
  remote.isProbed = true;
}

/** The state, for a push. The first one makes the remote. */
export async function ensureState(client: Client): Promise<Epoch> {
  const epoch = await readState(client);
  await checkConditions(client, { thorough: !epoch });
  return (
    epoch ??
    (await writeState(client, { epoch: 0, index: [], liveSet: null, gcLocked: false }, null)) ??
    rereadState(client)
  );
}

/** Waits while a gc has the remote sealed. One that takes too long may be dead: its seal is lifted, and so it fails. */
export async function waitForGc(first: Epoch): Promise<Epoch> {
  const { client } = first;
  let [epoch, since] = [first, performance.now()];
  for (let round = 0; epoch.state.gcLocked; round++) {
    // By the server's clock too, so that calls which give up sooner do not each begin the wait anew.
    const age = Math.max(performance.now() - since, Date.now() - epoch.writtenAt);
    if (age < client.remote.lockTimeoutMs) await client.pause(Math.min(round, MAX_POLL_ROUND));
    else await writeState(client, { ...epoch.state, gcLocked: false }, epoch.etag);
    const { token } = epoch.state;
    epoch = await rereadState(client);
    if (epoch.state.token !== token) since = performance.now();
  }
  return epoch;
}

/** Whether no gc has ended this epoch, or is about to. If so, every later gc will see the records that are there now. */
export async function isCurrentEpoch({ client, number }: Epoch): Promise<boolean> {
  return (await waitForGc(await rereadState(client))).number === number;
}

/** What work returns when a gc has overtaken it. */
export const AGAIN = Symbol("again");

/** Runs work until no gc disturbs it. What looks like damage is only that if the epoch is still the same. */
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
  const { url } = client.remote;
  const message = `Other hosts changed ${url} under this call ${MAX_ROUNDS} times. Try again, and run gc less often.`;
  throw new VarveError("REMOTE_CONFLICT", message, { reason: "contention", remote: url }, { retryable: true });
}
