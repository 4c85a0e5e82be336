import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { needsPrograms } from "../support/needs.js";
import { until } from "../support/processes.js";
import { write } from "../support/sandbox.js";
import { forked } from "./support.js";

const SYSTEM = ["/usr", "/bin", "/lib", "/lib64"].flatMap((path) => ["--ro-bind-try", path, path]);

/** It changes the files in its own way, waits for the host, and then says what it sees. */
const PROGRAM = `
  echo "worker $1" >> shared; rm "data/$1"; mv lib "lib-$1"; echo "$1" > state/ready
  until test -e state/go; do sleep 0.05; done
  cat shared; echo data/* lib*`;

test("programs under bubblewrap run in several forks at once, and see only their own changes", async (context) => {
  needsPrograms(context, "bwrap");
  const script = "mkdir data lib state; echo base > shared; : > lib/code; for n in 0 1 2 3; do : > data/$n; done";
  const { store, base, ws, fork } = await forked(context, script);
  const workers = [];
  for (const n of [0, 1, 2, 3]) {
    const worker = await fork(base.id);
    const options = [
      "--unshare-all",
      "--die-with-parent",
      ...SYSTEM,
      "--bind",
      worker.path,
      "/work",
      "--chdir",
      "/work",
    ];
    const running = promisify(execFile)("bwrap", [...options, "sh", "-ec", PROGRAM, "sh", String(n)]);
    await worker.start({ pid: running.child.pid });
    workers.push({ n, worker, running });
  }

  for (const { n, worker } of workers) {
    await until(() => texts(readDisk(worker.path))["state/ready"] === `${n}\n`);
    const saved = await worker.snapshot();
    expect(texts(await readSnapshot(store, saved.id)).shared).toBe(`base\nworker ${n}\n`);
  }
  // The last is rewound under its program's feet.
  await workers[3].worker.revert(base.id);
  for (const { worker } of workers) write(worker.path, { "state/go": "" });
  const seen = await Promise.all(workers.map(async ({ running }) => (await running).stdout));
  expect(seen).toEqual([
    "base\nworker 0\ndata/1 data/2 data/3 lib-0\n",
    "base\nworker 1\ndata/0 data/2 data/3 lib-1\n",
    "base\nworker 2\ndata/0 data/1 data/3 lib-2\n",
    "base\ndata/0 data/1 data/2 data/3 lib\n",
  ]);
  expect(readDisk(ws.path)).toEqual(await readSnapshot(store, base.id));
});
