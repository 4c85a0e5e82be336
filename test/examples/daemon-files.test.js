import { once } from "node:events";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, it } from "vitest";
import { sha256 } from "../agent/support.js";
import { noise } from "../support/bytes.js";
import { mountTmpfs } from "../support/mounts.js";
import { until } from "../support/processes.js";
import { scratch, write } from "../support/sandbox.js";
import { startDaemon, TOKEN } from "./daemon-client.js";

/** A directory of the test's own that no request may reach, and a check that none has changed it. */
function outside() {
  const path = scratch();
  write(path, { f: "outside" });
  const expectUntouched = () =>
    expect([readdirSync(path), readFileSync(join(path, "f"), "utf8")]).toEqual([["f"], "outside"]);
  return { path, expectUntouched };
}

it("serves live and frozen files as attachments, whole or by range", async () => {
  const { call, create } = await startDaemon();
  const box = await create();
  const [path, old, now] = ['out/ré"sumé\r\n(1).html', noise(700_000, "old"), noise(700_000, "now")];
  expect(await box.put(path, old)).toEqual({ path, size: old.length, hash: sha256(old) });
  await box.put("empty", "");
  const { id } = await box.post("snapshots");
  const stale = (await call("HEAD", box.file(path))).headers.etag;
  await box.put(path, now);

  for (const [snapshot, bytes] of [
    [id, old],
    [undefined, now],
  ]) {
    const fetch = (headers, file = path) => call("GET", box.file(file, snapshot), undefined, headers);
    const whole = await fetch();
    expect(sha256(whole.bytes)).toBe(sha256(bytes));
    expect(whole.headers).toMatchObject({
      "content-type": "application/octet-stream",
      "x-content-type-options": "nosniff",
      "content-disposition": `attachment; filename="r__sum____1_.html"; filename*=UTF-8''r%C3%A9%22sum%C3%A9%0D%0A%281%29.html`,
    });
    const ranges = {
      "0-0": [0, 0],
      "100-400000": [100, 400_000],
      "699990-": [699_990, 699_999],
      "-5": [699_995, 699_999],
      "5-99999999999999999999": [5, 699_999],
      "-800000": [0, 699_999],
    };
    for (const [range, [start, end]] of Object.entries(ranges)) {
      const part = await fetch({ range: `bytes=${range}`, "if-range": whole.headers.etag });
      expect([part.status, part.headers["content-range"]]).toEqual([206, `bytes ${start}-${end}/700000`]);
      expect(sha256(part.bytes)).toBe(sha256(bytes.subarray(start, end + 1)));
    }
    for (const range of ["bytes=700000-", "bytes=-0", "bytes=9-1"])
      expect(await fetch({ range })).toMatchObject({ status: 416, headers: { "content-range": "bytes */700000" } });
    for (const headers of [
      { range: "bytes=0-1,5-6" },
      { range: "bytes=-" },
      { range: "bytes=0-1", "if-range": stale },
    ])
      expect(await fetch(headers)).toMatchObject({ status: 200, headers: { "content-length": "700000" } });
    expect(await fetch({}, "empty")).toMatchObject({ status: 200, headers: { "content-length": "0" } });
  }
});

it("shows an upload to nobody until it is whole, and keeps the old file if it breaks off", async () => {
  const { begin, create, staged, stop } = await startDaemon();
  const box = await create();
  await box.sh("printf old >run; chmod 750 run");
  for (const headers of [{ "content-length": 8 }, {}]) {
    const { sent } = begin("PUT", box.file("run"), headers);
    sent.write("half");
    await until(() => staged().length === 1);
    expect((await box.sh("ls -A; cat run")).stdout).toBe("run\nold");
    expect((await box.post("snapshots")).stats).toMatchObject({ entries: 1, bytes: 3 });
    sent.destroy();
    await until(() => staged().length === 0);
    expect(await box.text("run")).toBe("old");
  }
  await box.put("run", "new");
  expect((await box.sh("stat -c %a run; cat run")).stdout).toBe("750\nnew");

  const late = begin("PUT", box.file("run"));
  late.sent.write("half");
  await until(() => staged().length === 1);
  await box.post("pause");
  late.sent.end();
  expect((await late.answer).refusal).toBe("409 NOT_RUNNING");
  expect(staged()).toEqual([]);
  expect(await stop()).toMatchObject({ status: 0, stderr: "" });
});

it("tells the client when the disk fills during an upload, and frees it again", async (context) => {
  const { call, create } = await startDaemon({ data: mountTmpfs(context, { size: "4m" }) });
  const box = await create();
  await box.put("a", "old");
  expect((await call("PUT", box.file("a"), noise(20 << 20), { connection: "keep-alive" })).refusal).toBe(
    "500 ENOSPC",
  );
  expect(await box.text("a")).toBe("old");
  await box.put("b", noise(2 << 20));
});

it("keeps paths inside the sandbox", async () => {
  const { call, create } = await startDaemon();
  const { path: out, expectUntouched } = outside();
  const box = await create();
  await box.sh(
    `mkdir d; mkfifo fifo; ln -s ${out} dir; ln -s ${out}/f file; ln -s ${out}/new dangling; ln ${out}/f hard`,
  );
  const { id } = await box.post("snapshots");
  const climb = `${"../".repeat(20)}${out}/f`;
  for (const path of [
    climb,
    `d/${climb}`,
    "dir/f",
    "dir/new/f",
    "file/f",
    "d",
    "d/",
    "",
    "/",
    "a\0b",
    "x".repeat(300),
    `${"x/".repeat(2100)}f`,
  ]) {
    expect((await call("PUT", box.file(path), "written")).refusal, path).toBe("400 INVALID_ARGUMENT");
  }
  for (const path of [climb, `${out}/f`, "dir/f", "file", "dangling", "fifo", "d"]) {
    for (const snapshot of [undefined, id])
      expect((await call("GET", box.file(path, snapshot))).refusal, path).toMatch(
        /^(400 INVALID_ARGUMENT|404 PATH_NOT_FOUND)$/,
      );
  }
  for (const path of ["file", "dangling", "hard", "fifo", `${out}/f`]) {
    await box.put(path, "written");
    expect(await box.text(path)).toBe("written");
  }
  expectUntouched();
});

it("keeps them inside while a command swaps a directory for a symlink and back", async () => {
  const { call, create } = await startDaemon();
  const { path: out, expectUntouched } = outside();
  const box = await create();
  await box.put("real/f", "inside");
  // A request may make the directory anew while neither is in its place.
  await box.put(
    "swap.cjs",
    `
    const fs = require("node:fs");
    fs.symlinkSync(${JSON.stringify(out)}, "link");
    while (!fs.existsSync("end")) for (const name of ["real", "link"]) try {
      fs.renameSync(name, "d");
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.1);
      fs.renameSync("d", name);
    } catch { try { fs.renameSync("d", "made-" + Math.random()); } catch {} }`,
  );
  const { answer } = await box.spawn(`${process.execPath} swap.cjs`);
  const seen = { 200: 0, 400: 0, 404: 0 };
  while (seen[200] < 100 || seen[400] < 100) {
    const [read, written] = await Promise.all([
      call("GET", box.file("d/f")),
      call("PUT", box.file("d/f"), "inside"),
    ]);
    for (const { status } of [read, written]) {
      expect([200, 400, 404]).toContain(status);
      seen[status]++;
    }
    if (read.status === 200) expect(String(read.bytes)).toBe("inside");
  }
  await box.put("end", "");
  expect((await answer).json.exitCode).toBe(0);
  expectUntouched();
});

it("breaks off a download whose file shrinks, and lets go of what a client abandons", async () => {
  const { create, port, pid, data } = await startDaemon();
  const box = await create();
  await box.sh("truncate -s 1G big");
  const { id } = await box.post("snapshots");
  const start = async (snapshot) => {
    const options = { agent: false, headers: { authorization: `Bearer ${TOKEN}` } };
    return (await once(get(`http://127.0.0.1:${port}/v1${box.file("big", snapshot)}`, options), "response"))[0];
  };
  const held = () =>
    readdirSync(`/proc/${pid}/fd`).filter((fd) => {
      try {
        return /\/big$|\/leases\/./.test(readlinkSync(`/proc/${pid}/fd/${fd}`).replace(data, ""));
      } catch {
        return false;
      }
    });
  for (const snapshot of [undefined, id]) {
    const response = await start(snapshot);
    expect(held()).toHaveLength(1);
    response.destroy();
    await until(() => held().length === 0);
  }
  const response = await start();
  await box.sh(": >big");
  await expect(buffer(response)).rejects.toThrow("aborted");
});
