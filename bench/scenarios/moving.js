/** Moving a workspace to another host: with a key, with a long history, and over a slow link. */
import { join } from "node:path";
import { generateKey } from "../../dist/index.js";
import { environmentOf } from "../../test/support/minio.js";
import { Restic } from "../peers.js";
import { each, race } from "../race.js";
import { compare, formatBytes, median, peakMemory } from "../results.js";
import { shell } from "../shell.js";
import { Site } from "../site.js";
import { startSlowLink } from "../slow-link.js";
import { pickFiles, verify } from "../trees.js";
import { COMMAND } from "../varve.js";
import { Host, withServer } from "./remote.js";

const ROUND_TRIP_MS = 30;

/** Calls `work` with a new process on a store, and stops that afterwards. */
async function onHost(path, url, options, work) {
  const host = await new Host(path).open(url, { options });
  return work(host).finally(() => host.stop());
}

async function saved({ site, scratch }) {
  const host = new Host(scratch.path("varve"), site.tree);
  await host.init();
  const { id } = await host.snapshot();
  await host.stop();
  return { path: host.path, id };
}

export const encryption = withServer(async function* (run, { minio }) {
  const { path, id } = await saved(run);
  const options = { encrypted: { ...minio.options, key: generateKey() }, plain: minio.options };
  const urls = {};
  const steps = {
    push(name, timed) {
      urls[name] = minio.url();
      return onHost(path, urls[name], options[name], (host) => timed([path], () => host.onRemote("push", { id })));
    },
    pull: (name, timed) =>
      onHost(run.scratch.path("varve"), urls[name], options[name], (host) =>
        timed([], () => host.onRemote("pull", { id })),
      ),
  };
  for (const [what, step] of Object.entries(steps)) {
    const samples = await race(run, run.runs, each(Object.keys(options), step));
    yield compare(`${what}, encrypted against plain`, samples, "seconds", [{ against: ["plain"], atMost: 1.1 }]);
  }
});

/** From a host with no store and no cache, to the end of a command that reads one of the workspace's files. */
async function* firstCommand(run, { minio, url, id, options }) {
  const { site, scratch } = run;
  const repository = minio.url();
  const resticAt = ({ endpoint }) => ({
    ...minio.env,
    RESTIC_REPOSITORY: repository.replace("s3:/", `s3:${endpoint}`),
  });
  const expected = site.survey();
  const [file] = pickFiles(expected, 1);
  let theirs;
  const restoring = (tool, step) => async (timed) => {
    const to = scratch.path("fork");
    const { seconds } = await step(timed, to);
    const command = await shell('cksum "$1"', [file], { cwd: to });
    verify(tool, to, expected);
    return { seconds: seconds + command.seconds };
  };
  const samples = await race(run, run.runs, {
    varve: restoring("varve", (timed, to) => {
      const env = { ...environmentOf(options), VARVE_STORE: scratch.path("varve") };
      return timed([], () => shell('"$@"', [...COMMAND, "pull", url, id, "--to", to], { env }));
    }),
    restic: restoring("restic", async (timed, to) => {
      const writer = new Restic(scratch.path("restic"), site.tree, resticAt(minio.options));
      theirs ??= await writer.init().then(() => writer.snapshot());
      return timed([], () => new Restic(scratch.path("restic"), site.tree, resticAt(options)).fork(theirs.id, to));
    }),
  });
  yield compare("from an empty host to a first finished command, on that link", samples, "seconds", []);
}

export const slowLink = withServer(async function* (run, { minio }) {
  const { site, scratch } = run;
  const [{ path, id }, url] = [await saved(run), minio.url()];
  const { sentBytes } = await onHost(path, url, minio.options, (host) => host.onRemote("push", { id }));
  const link = await startSlowLink(minio.options.endpoint, ROUND_TRIP_MS);
  const options = { ...minio.options, endpoint: link.endpoint };
  const expected = site.survey();
  const contenders = {
    "pull --to": async (timed) => {
      const to = scratch.path("fork");
      const pull = (host) => timed([], () => host.onRemote("pull", { id, to }));
      return onHost(scratch.path("varve"), url, options, pull).finally(() => verify("varve", to, expected));
    },
    download: (timed) =>
      onHost(scratch.path("varve"), url, options, (host) => timed([], () => host.onRemote("pull", { id }))),
    checkout: (timed) =>
      onHost(path, url, options, (host) => timed([path], () => host.fork(id, scratch.path("fork")))),
  };
  try {
    // A download also waits for round trips, so the first guess at the rate is corrected by a trial.
    const secondsOf = async (name, rounds) =>
      median((await race(run, rounds, { [name]: contenders[name] }))[name].map(({ seconds }) => seconds));
    const checkout = await secondsOf("checkout", Math.min(3, run.runs));
    link.rate = sentBytes / checkout;
    const overhead = (await secondsOf("download", 1)) - checkout;
    link.rate = sentBytes / Math.max(checkout / 4, checkout - overhead);

    const samples = await race(run, run.runs, contenders);
    const seconds = (name) => median(samples[name].map((sample) => sample.seconds));
    const longer = seconds("download") > seconds("checkout") ? "download" : "checkout";
    const title = `pull into a workspace at ${formatBytes(link.rate)}/s and ${ROUND_TRIP_MS} ms, against the longer of its parts`;
    yield compare(title, samples, "seconds", [{ against: [longer], atMost: 1.25 }]);
    yield peakMemory("pull into a workspace", samples["pull --to"]);
    yield* firstCommand(run, { minio, url, id, options });
  } finally {
    link.close();
  }
});

export const longHistory = withServer(async function* ({ scratch, scale }, { minio, proxy, counting }) {
  const site = Site.small(scratch);
  const url = minio.url();
  const [writer, reader] = [new Host(scratch.path("varve"), site.tree), new Host(scratch.path("varve"))];
  await writer.init();
  const file = join(site.tree, "counter");
  for (const [what, count, to] of [
    [`${scale.movedSnapshots} snapshots`, scale.movedSnapshots, scratch.path("fork")],
    ["one more snapshot", 1],
  ]) {
    const { id } = await writer.onRemote("snapshotMany", { count, file });
    for (const host of [writer, reader]) await host.open(url, proxy);
    const samples = {
      push: [await counting(() => writer.onRemote("push", { id, history: true }))],
      pull: [await counting(() => reader.onRemote("pull", { id, history: true, to }))],
    };
    for (const [name, taken] of Object.entries(samples))
      yield compare(`requests to ${name} ${what} with history`, { varve: taken }, "requests", [{ below: 50 }]);
    yield compare(`bytes moved for ${what}`, samples, "movedBytes", []);
    yield compare(`time to move ${what}`, samples, "seconds", []);
  }
});
