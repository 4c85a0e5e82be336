/** Random changes from another process, also during snapshots. After each burst, the watcher must equal a scan. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { collect } from "../support/sandbox.js";
import { checkedSnapshot, watched } from "./support.js";

const CHURN = fileURLToPath(new URL("churn.js", import.meta.url));
const ROUNDS = Number(process.env.VARVE_TEST_ROUNDS ?? 25);
const SEED = Number(process.env.VARVE_TEST_SEED ?? 1);

test.for([
  ["without hard links", false],
  ["with hard links", true],
])(`a watcher agrees with a full scan under churn %s (seed ${SEED})`, async ([, links]) => {
  const { root, ws } = await watched({ "busy/": "", "../outside/": "" }, { exclude: ["x/"], maxFileSize: 5000 });
  const args = [CHURN, `${ws.path}/busy`, `${root}/outside`, SEED, links];
  const child = spawn(process.execPath, args, { stdio: ["ignore", "inherit", "inherit", "ipc"] });
  onTestFinished(() => void child.kill("SIGKILL"));
  let scans = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const done = once(child, "message");
    child.send(round % 5 === 0 ? 1500 : 30);
    if (round % 3 === 1) await collect(ws.changes());
    else await ws.snapshot({ allowUnstable: true, freeze() {} });
    await done;
    const { snapshot, scanned } = await checkedSnapshot(ws);
    if (scanned) scans++;
    if (round % 4 === 0)
      expect(await ws.snapshot({ rescan: true })).toMatchObject({
        digest: snapshot.digest,
        skipped: snapshot.skipped,
      });
  }
  if (!links) expect(scans).toBeLessThan(ROUNDS / 2);
});
