import { rmSync } from "node:fs";
import { join } from "node:path";
import { CreateBucketCommand } from "@aws-sdk/client-s3";
import { afterAll, expect, it } from "vitest";
import { sha256 } from "../agent/support.js";
import { noise } from "../support/bytes.js";
import { startMinio } from "../support/minio.js";
import { needsPrograms } from "../support/needs.js";
import { until } from "../support/processes.js";
import { open } from "../support/sandbox.js";
import { startDaemon } from "./daemon-client.js";

let minio;
afterAll(() => minio?.stop());

/** Gives a function that starts daemons on one remote, each on an empty store unless it is given `data`. */
async function fleet(context, url) {
  needsPrograms(context, "minio");
  minio ??= await startMinio();
  const flags = ["--remote", url ?? minio.url()];
  // On Node 20 the AWS SDK prints a notice, and these tests expect nothing on standard error.
  const env = { ...minio.env, AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" };
  return (data) => startDaemon({ data, flags, env });
}

async function stopCleanly(daemon) {
  expect(await daemon.stop()).toMatchObject({ status: 0, stderr: "" });
}

it("on SIGTERM, lets an upload finish, and then saves it", async () => {
  const daemon = await startDaemon({ flags: ["--grace", "1h"] });
  const box = await daemon.create();
  const { sent, answer } = daemon.begin("PUT", box.file("late"));
  sent.write("first half, ");
  await until(() => daemon.staged().length === 1);
  const stopped = daemon.stop();
  await until(() =>
    daemon.call("GET", box.at).then(
      () => false,
      ({ code }) => code === "ECONNREFUSED",
    ),
  );
  daemon.stop();
  sent.end("second half");
  expect((await answer).status).toBe(200);
  expect(await stopped).toMatchObject({ status: 0, stderr: "" });
  expect(await (await startDaemon({ data: daemon.data })).sandbox(box.id).text("late", "@")).toBe(
    "first half, second half",
  );
});

it("after the grace, ends commands and uploads, and saves what is whole", async () => {
  const daemon = await startDaemon({ flags: ["--grace", "10ms"] });
  const box = await daemon.create();
  const { pid } = await box.spawn("sleep 1000");
  daemon.begin("PUT", box.file("cut")).sent.write("half");
  await until(() => daemon.staged().length === 1);
  await stopCleanly(daemon);
  expect(() => process.kill(pid, 0)).toThrow("ESRCH");
  const again = await startDaemon({ data: daemon.data });
  expect((await again.ok("GET", `${box.at}/snapshots`)).snapshots).toMatchObject([{ stats: { entries: 1 } }]);
  expect(await again.sandbox(box.id).text("pid", "@")).toBe(`${pid}\n`);
});

it("exits with 1 if a sandbox cannot be saved, and saves the others", async () => {
  const daemon = await startDaemon();
  const boxes = [await daemon.create(), await daemon.create(), await daemon.create()];
  const store = await open(join(daemon.data, "store"));
  const [lost] = await store.workspaces.list();
  rmSync(lost.path, { recursive: true });
  expect(await daemon.stop()).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`Failed to save ${lost.name}`),
  });
  expect(await store.snapshots.list()).toHaveLength(boxes.length - 1);
});

it("upload, stop at once, and a daemon on an empty store serves the same hash", async (context) => {
  const start = await fleet(context);
  const first = await start();
  const [paused, box] = [await first.create(), await first.create({ metadata: { user: "a" } })];
  await paused.put("a", "asleep");
  await paused.post("pause");
  const bytes = noise(5 << 20);
  const { hash } = await box.put("out/data.bin", bytes);
  await stopCleanly(first);

  const second = await start();
  const downloads = await Promise.all(
    [undefined, undefined, "@"].map((at) => second.ok("GET", box.file("out/data.bin", at))),
  );
  expect([hash, ...downloads.map(sha256)]).toEqual(Array(4).fill(sha256(bytes)));
  expect((await second.ok("GET", box.at)).metadata).toEqual({ user: "a" });
  expect(await second.sandbox(paused.id).text("a")).toBe("asleep");

  await second.ok("DELETE", paused.at);
  await second.sandbox(box.id).put("more", "from the second");
  await stopCleanly(second);
  const third = await start();
  expect(await third.sandbox(box.id).text("more")).toBe("from the second");
  expect((await third.call("GET", paused.at)).refusal).toBe("404 WORKSPACE_NOT_FOUND");
});

it("exits with 1 if the push fails, and publishes at the next stop", async (context) => {
  const start = await fleet(context, "s3://made-later/prefix");
  const first = await start();
  const box = await first.create();
  await box.put("a", "kept");
  expect(await first.stop()).toMatchObject({
    status: 1,
    stderr: expect.stringContaining(`Failed to save ${box.id}`),
  });
  await minio.client.send(new CreateBucketCommand({ Bucket: "made-later" }));
  await stopCleanly(await start(first.data));
  expect(await (await start()).sandbox(box.id).text("a")).toBe("kept");
});

it("a host with a stale copy overwrites nothing", async (context) => {
  const start = await fleet(context);
  const first = await start();
  const box = await first.create();
  await box.put("a", "first");
  await stopCleanly(first);
  await stopCleanly(await start(first.data));
  const second = await start();
  await second.sandbox(box.id).put("a", "second");
  await stopCleanly(second);

  expect(await (await start(first.data)).stop()).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("[REMOTE_CONFLICT]"),
  });
  const again = await start(first.data);
  await again.ok("DELETE", box.at);
  expect(await again.sandbox(box.id).text("a")).toBe("second");
});
