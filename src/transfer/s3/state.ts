/** The one key that makes a prefix a remote, and that orders pushes and gcs. Pushes only read it. */
import { corrupt, damageIn, invalid, quote, VarveError } from "../../errors.js";
import { isId, newId } from "../../platform/ids.js";
import { noConditionalWrites } from "./bucket.js";
import type { Link } from "./client.js";
import { MAX_DOCUMENT_BYTES, STATE, type State } from "./documents.js";
import { Epoch } from "./epoch.js";
import { PACKS, PROBE_KEY, STATE_KEY } from "./keys.js";

const PROBE = Buffer.from("varve writes this to see whether conditions are honoured.\n");
const WRONG_ETAG = `"${"0".repeat(32)}"`;
/** How often a call begins again because gcs keep finishing under it. */
const MAX_ROUNDS = 10;
/** Keeps the pauses under a second. */
const MAX_POLL_ROUND = 3;

async function fetchState(link: Link): Promise<Epoch | undefined> {
  const found = await link.get(STATE_KEY, MAX_DOCUMENT_BYTES);
  return found && new Epoch(link, STATE.decode(found.bytes, link.site.codec), found.etag, found.modifiedAt);
}

/** Undefined if nothing has been pushed yet. */
export async function readState(link: Link): Promise<Epoch | undefined> {
  const epoch = await fetchState(link);
  if (epoch) return epoch;
  // Consoles make a key of the prefix itself, to show a folder.
  const names = (await link.list("", 3))
    .map(({ name }) => name)
    .filter((name) => name !== "" && name !== PROBE_KEY);
  const [first] = names;
  if (first === undefined) return undefined;
  const created = await fetchState(link);
  if (created) return created;
  if (first.startsWith(PACKS) && isId(first.slice(PACKS.length))) throw corrupt(`${STATE_KEY} is missing`);
  const { url } = link.site;
  const message = `${url} is not a varve remote, and not empty: it holds ${quote(first)}. Choose another prefix.`;
  throw invalid(message, { reason: "foreign", remote: url });
}

/** For a remote that has been seen to have one. */
export async function rereadState(link: Link): Promise<Epoch> {
  const epoch = await fetchState(link);
  if (!epoch) throw corrupt(`${STATE_KEY} is missing`);
  return epoch;
}

/** Replaces the state that had this ETag. Undefined if another host has changed it since. */
export async function writeState(
  link: Link,
  fields: Omit<State, "token">,
  old: string | null,
): Promise<Epoch | undefined> {
  const state = { ...fields, token: newId() };
  const etag = await link.swap(STATE_KEY, STATE.encode(state, link.site.codec), old);
  const now = etag === undefined ? await rereadState(link) : new Epoch(link, state, etag);
  return now.state.token === state.token ? now : undefined;
}

/** Some servers ignore conditions, and answer as if all were well. Where the probe's key exists, one request tells. */
export async function checkConditions(link: Link, { thorough = false } = {}): Promise<void> {
  const { site } = link;
  if (site.singleWriter || site.isProbed) return;
  const isRefused = async (etag: string | null): Promise<boolean> =>
    (await link.put(PROBE_KEY, PROBE, etag)) === undefined;
  if (thorough || !(await isRefused(WRONG_ETAG))) {
    // Whatever its answer, the key then exists.
    await isRefused(null);
    if (!((await isRefused(null)) && (await isRefused(WRONG_ETAG)))) {
      await link.remove(PROBE_KEY);
      throw noConditionalWrites(site.url);
    }
  }
  site.isProbed = true;
}

/** The state, for a push. The first one makes the remote. */
export async function ensureState(link: Link): Promise<Epoch> {
  const epoch = await readState(link);
  await checkConditions(link, { thorough: !epoch });
  return (
    epoch ??
    (await writeState(link, { epoch: 0, index: [], roster: null, sealed: false }, null)) ??
    rereadState(link)
  );
}

/** Waits while a gc has the remote sealed. One that takes too long may be dead: its seal is lifted, and so it fails. */
export async function unsealed(first: Epoch): Promise<Epoch> {
  const { link } = first;
  let [epoch, since] = [first, performance.now()];
  for (let round = 0; epoch.state.sealed; round++) {
    // By the server's clock too, so that calls which give up sooner do not each begin the wait anew.
    const age = Math.max(performance.now() - since, Date.now() - epoch.writtenAt);
    if (age < link.site.lockTimeoutMs) await link.pause(Math.min(round, MAX_POLL_ROUND));
    else await writeState(link, { ...epoch.state, sealed: false }, epoch.etag);
    const { token } = epoch.state;
    epoch = await rereadState(link);
    if (epoch.state.token !== token) since = performance.now();
  }
  return epoch;
}

/** Whether no gc has ended this epoch, or is about to. If so, every later gc will see the records that are there now. */
export async function stillStands({ link, number }: Epoch): Promise<boolean> {
  return (await unsealed(await rereadState(link))).number === number;
}

/** What work returns when a gc has overtaken it. */
export const AGAIN = Symbol("again");

/** Runs work until no gc disturbs it. What looks like damage is only that if the epoch is still the same. */
export async function acrossEpochs<Result>(
  first: Epoch,
  work: (epoch: Epoch) => Promise<Result | typeof AGAIN>,
): Promise<Result> {
  const { link } = first;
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
    epoch = await rereadState(link);
    if (damage && epoch.number === number) throw damage;
  }
  const { url } = link.site;
  const message = `Other hosts changed ${url} under this call ${MAX_ROUNDS} times. Try again, and run gc less often.`;
  throw new VarveError("REMOTE_CONFLICT", message, { reason: "contention", remote: url }, { retryable: true });
}
