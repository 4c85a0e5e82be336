/** Carrying snapshots through S3, beside restic on the same MinIO. */
import { join } from "node:path";
import { startProxy } from "../../test/remote/proxy.js";
import { startMinio } from "../../test/support/minio.js";
import { Restic } from "../peers.js";
import { listing, race } from "../race.js";
import { compare, KiB, MiB, peakMemory } from "../results.js";
import { Site } from "../site.js";
import { pickFiles, verify, verifyRead } from "../trees.js";
import { Varve } from "../varve.js";

const OPERATIONS = new URL("remote-operations.js", import.meta.url).href;
const FEW_SNAPSHOTS = 10;
/** More than a record's own entries last for, so that the pushes which write a run are among them. */
const SMALL_PUSHES = 12;

/** A store whose process has a remote open. */
export class Host extends Varve {
  onRemote(name, input) {
    return this.call("from", { module: OPERATIONS, name, ...input });
  }

  async open(url, { options }) {
    await this.onRemote("open", { url, options });
    return this;
  }
}

/** Gives a scenario a MinIO, and a proxy in front of it that counts. What is timed goes to MinIO itself. */
export function withServer(scenario) {
  return async function* (run) {
    const minio = await startMinio(run.scratch.root);
    const proxy = await startProxy(minio);
    const counting = async (step) => {
      proxy.take();
      const result = await step();
      const { lines, sent, received } = proxy.take();
      return { ...result, requests: lines.length, movedBytes: sent + received };
    };
    try {
      yield* scenario(run, { minio, proxy, counting });
    } finally {
      await proxy.close();
      await minio.stop();
    }
  };
}

async function* firstPush(run, { minio }, newest) {
  const { site, scratch } = run;
  const samples = await race(run, run.runs, {
    async varve(timed) {
      await newest.varve?.stop();
      newest.url = minio.url();
      newest.varve = await new Host(scratch.path("varve"), site.tree).open(newest.url, minio);
      await newest.varve.init();
      return timed([site.tree], () => newest.varve.onRemote("publish"));
    },
    async restic(timed) {
      const RESTIC_REPOSITORY = minio.url().replace("s3:/", `s3:${minio.options.endpoint}`);
      newest.env = { ...minio.env, RESTIC_REPOSITORY };
      newest.restic = new Restic(scratch.path("restic"), site.tree, newest.env);
      await newest.restic.init();
      return timed([site.tree], () => newest.restic.snapshot());
    },
  });
  yield compare("snapshot and first push, against restic backup", samples, "seconds", [
    { against: ["restic"], atMost: 1 / 2 },
  ]);
  yield peakMemory("first push", samples.varve);
}

async function* smallPush(run, { minio, proxy, counting }, { url, varve, restic }) {
  const { site } = run;
  const editing = (step) => (timed) => {
    site.edit();
    return timed([listing(site.tree)], step);
  };
  // Each push is from a remote that has just been opened, as a command's would be.
  const timedPush = editing(() => varve.onRemote("publish"));
  const samples = await race(run, run.runs, {
    varve: (timed) => varve.open(url, minio).then(() => timedPush(timed)),
    restic: editing(() => restic.snapshot()),
  });
  yield compare("snapshot and push after 10 small edits", samples, "seconds", [
    { against: ["restic"], atMost: 1 / 5 },
  ]);
  const counted = { varve: [] };
  for (let i = 0; i < SMALL_PUSHES; i++) {
    site.edit();
    await varve.open(url, proxy);
    counted.varve.push(await counting(() => varve.onRemote("publish")));
  }
  yield compare("requests of that push", counted, "requests", [{ atMost: 10 }]);
  yield compare("bytes of that push, both ways", counted, "movedBytes", [{ atMost: 256 * KiB }]);
}

async function* pull(run, { minio, proxy, counting }, { url, varve, restic, env }) {
  const { site, scratch } = run;
  const [{ id }, theirs] = [await varve.onRemote("publish"), await restic?.snapshot()];
  await varve.stop();
  const expected = site.survey();
  const restoring = async (tool, step) => {
    const to = scratch.path("fork");
    const sample = await step(to);
    verify(tool, to, expected);
    return sample;
  };
  const samples = await race(run, run.runs, {
    async varve(timed) {
      const host = await new Host(scratch.path("varve")).open(url, minio);
      return restoring("varve", (to) => timed([], () => host.onRemote("pull", { id, to }))).finally(() =>
        host.stop(),
      );
    },
    restic: (timed) =>
      restoring("restic", (to) =>
        timed([], () => new Restic(scratch.path("restic"), site.tree, env).fork(theirs.id, to)),
      ),
  });
  yield compare("pull and fork on an empty host, against restic restore", samples, "seconds", [
    { against: ["restic"], below: 1 },
  ]);
  yield peakMemory("pull and fork", samples.varve);

  const reader = await new Host(scratch.path("varve")).open(url, proxy);
  const reads = [];
  for (const path of pickFiles(expected, 1)) {
    reads.push(await counting(() => reader.onRemote("cat", { id, path })));
    verifyRead(reads.at(-1), path, expected);
  }
  yield compare("bytes fetched to read one small file of a remote", { varve: reads }, "movedBytes", [
    { below: 2 * MiB },
  ]);
}

export const remote = withServer(async function* (run, server) {
  const newest = {};
  for (const part of [firstPush, smallPush, pull]) yield* part(run, server, newest);
});

/** Each snapshot on the remote is a child of the one before, with a pack of its own. */
export const remoteCrowd = withServer(async function* ({ scratch, scale }, { minio, proxy, counting }) {
  const site = Site.small(scratch);
  const url = minio.url();
  const [writer, reader] = [new Host(scratch.path("varve"), site.tree), new Host(scratch.path("varve"))];
  await writer.init();
  const [pushes, pulls] = [{}, {}];
  let there = 0;
  for (const wanted of [FEW_SNAPSHOTS, scale.remoteSnapshots]) {
    await writer.open(url, minio);
    const { id } = await writer.onRemote("publishMany", {
      count: wanted - there,
      file: join(site.tree, "counter"),
    });
    await (await reader.open(url, minio)).onRemote("pull", { id });
    const name = `${wanted} snapshots`;
    [pushes[name], pulls[name], there] = [[], [], wanted + SMALL_PUSHES];
    for (let i = 0; i < SMALL_PUSHES; i++) {
      site.edit();
      for (const host of [writer, reader]) await host.open(url, proxy);
      const pushed = await counting(() => writer.onRemote("publish"));
      pushes[name].push(pushed);
      pulls[name].push(await counting(() => reader.onRemote("pull", { id: pushed.id })));
    }
  }
  const target = [{ against: [`${FEW_SNAPSHOTS} snapshots`], atMost: 1.5 }];
  for (const [what, samples] of Object.entries({ push: pushes, pull: pulls }))
    yield compare(
      `requests of a small ${what}`,
      Object.fromEntries(Object.entries(samples).reverse()),
      "requests",
      target,
    );
});
