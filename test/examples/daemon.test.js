import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { until } from "../support/processes.js";
import { scratch } from "../support/sandbox.js";
import { DAEMON, startDaemon, TOKEN } from "./daemon-client.js";

/** The kernel's letter for a process's state. A zombie counts as gone. */
function stateOf(pid) {
  try {
    return /\) ([^Z]) /.exec(readFileSync(`/proc/${pid}/stat`, "latin1"))?.[1] ?? "gone";
  } catch {
    return "gone";
  }
}

it("creates, runs, snapshots, reverts, forks and deletes", async () => {
  const { ok, call, create, sandbox } = await startDaemon();
  const box = await create({ metadata: { user: "a" } });
  await box.put("src/a.txt", "one");
  const first = await box.post("snapshots", { name: "first" });
  expect(await box.sh("cat src/a.txt; printf two >src/a.txt; echo oops >&2; exit 3")).toEqual({
    exitCode: 3,
    signal: null,
    timedOut: false,
    stdout: "one",
    stderr: "oops\n",
    truncated: false,
  });

  const fork = await call("POST", `${box.at}/fork`, { metadata: { try: "2" } });
  expect(fork).toMatchObject({ status: 201, json: { origin: first.id, status: "stopped" } });
  expect(fork.json.metadata).toEqual({ try: "2" });
  expect((await box.post("fork")).metadata).toEqual({ user: "a" });
  await box.post("revert", { snapshot: "first" });
  expect([await box.text("src/a.txt"), await sandbox(fork.json.id).text("src/a.txt")]).toEqual(["one", "two"]);
  expect(await ok("GET", `${box.at}/snapshots`)).toEqual({ snapshots: [first] });

  await ok("PUT", "/templates/base", { snapshot: first.id });
  await ok("DELETE", box.at);
  for (const from of [first.id, "base"]) expect(await (await create({ from })).text("src/a.txt")).toBe("one");
  expect((await call("GET", box.at)).refusal).toBe("404 WORKSPACE_NOT_FOUND");
  expect((await ok("GET", "/sandboxes")).sandboxes).toHaveLength(4);
});

it("wants its token for everything, and hands it to no command", async () => {
  const { call, create } = await startDaemon({ env: { AWS_SECRET_ACCESS_KEY: "a-key" } });
  for (const authorization of [
    "",
    "Bearer",
    TOKEN,
    `Basic ${TOKEN}`,
    `Bearer ${TOKEN}x`,
    `Bearer ${TOKEN.slice(0, -1)}`,
  ]) {
    for (const path of ["/sandboxes", "/nothing"])
      expect((await call("POST", path, {}, { authorization })).refusal).toBe("401 UNAUTHORIZED");
  }
  const { stdout } = await (await create()).sh("env");
  expect(stdout).toContain("PATH=");
  expect(stdout).not.toMatch(new RegExp(`${TOKEN}|a-key`));
  const unset = spawnSync(process.execPath, [DAEMON, "--data", scratch()], { env: {}, encoding: "utf8" });
  expect(unset).toMatchObject({ status: 2, stderr: expect.stringContaining("VARVE_TOKEN") });
});

it("answers each refusal with its status and code", async () => {
  const { call, ok, create, stop } = await startDaemon();
  const box = await create();
  const expectAll = async (cases) => {
    for (const [expected, ...request] of cases)
      expect((await call(...request)).refusal, request.slice(0, 2).join(" ")).toBe(expected);
  };
  await expectAll([
    ["404 NO_SUCH_ROUTE", "GET", "/nothing"],
    ["405 METHOD_NOT_ALLOWED", "GET", `${box.at}/fork`],
    ["404 WORKSPACE_NOT_FOUND", "POST", "/sandboxes/none/fork"],
    ["404 SNAPSHOT_NOT_FOUND", "POST", "/sandboxes", { from: "none" }],
    ["404 SNAPSHOT_NOT_FOUND", "POST", `${box.at}/revert`, { snapshot: "none" }],
    ["404 SNAPSHOT_NOT_FOUND", "GET", box.file("a", "none")],
    ["404 PATH_NOT_FOUND", "GET", box.file("a")],
    ["409 EMPTY_WORKSPACE", "POST", `${box.at}/snapshots`],
    ["413 BODY_TOO_LARGE", "POST", `${box.at}/fork`, " ".repeat(2 ** 20 + 1)],
    ...["{", "null", "[]", { metadata: [] }, { metadata: { n: 1 } }, { meta: {} }].map((body) => [
      "400 INVALID_ARGUMENT",
      "POST",
      `${box.at}/fork`,
      body,
    ]),
    ...[{}, { command: "a\0" }, { command: "true", timeoutMs: 0 }].map((body) => [
      "400 INVALID_ARGUMENT",
      "POST",
      `${box.at}/exec`,
      body,
    ]),
    ["400 INVALID_ARGUMENT", "POST", `${box.at}/revert`],
    ["400 INVALID_ARGUMENT", "PUT", "/templates/base"],
  ]);
  await box.put("a", "saved");
  await box.post("snapshots");
  await box.put("a", "unsaved");
  await expectAll([["409 UNSAVED_CHANGES", "DELETE", box.at]]);
  expect((await box.post("pause")).status).toBe("paused");
  await expectAll([
    ["409 NOT_RUNNING", "POST", `${box.at}/fork`],
    ["409 NOT_RUNNING", "POST", `${box.at}/snapshots`],
    ["409 NOT_RUNNING", "POST", `${box.at}/revert`, { snapshot: "@" }],
    ["409 NOT_RUNNING", "POST", `${box.at}/exec`, { command: "true" }],
    ["409 NOT_RUNNING", "PUT", box.file("a"), "x"],
    ["409 NOT_RUNNING", "GET", box.file("a")],
  ]);
  expect(await box.text("a", "@")).toBe("saved");
  await box.post("resume");
  expect(await box.text("a")).toBe("unsaved");
  await ok("DELETE", `${box.at}?discard=true`);
  expect(await stop()).toMatchObject({ status: 0, stderr: "" });
});

it("holds a running command still for a snapshot, a fork and a pause, and lets it go on", async () => {
  const { call, ok, create, sandbox } = await startDaemon();
  const box = await create();
  // A scan that is not frozen reads the files between the two, and so finds z far ahead of a.
  await box.sh("for i in $(seq 200); do echo $i >m$i; done; echo 0 >a; echo 0 >z");
  const { pid, answer } = await box.spawn("until [ -e end ]; do echo >>a; echo >>z; done");
  expect((await ok("GET", box.at)).status).toBe("running");
  expect((await call("DELETE", `${box.at}?discard=true`)).refusal).toBe("409 WORKSPACE_BUSY");
  const { id, unstable } = await box.post("snapshots");
  const copy = sandbox((await box.post("fork")).id);
  await box.post("pause");
  await until(() => stateOf(pid) === "T");
  expect(unstable).toEqual([]);
  for (const read of [(path) => box.text(path, id), copy.text])
    expect([0, 1]).toContain((await read("a")).length - (await read("z")).length);
  await box.post("resume");
  await box.put("end", "");
  expect((await answer).json.exitCode).toBe(0);
  expect((await ok("GET", box.at)).status).toBe("stopped");
});

it("bounds a command's time and output, and leaves no process behind", async () => {
  const { ok, create } = await startDaemon();
  const box = await create();
  expect(await box.post("exec", { command: "sleep 1000", timeoutMs: 20 })).toMatchObject({
    timedOut: true,
    signal: "SIGKILL",
  });
  const flood = await box.sh("head -c 3000000 /dev/zero | tr '\\0' x");
  expect([flood.stdout.length, flood.truncated]).toEqual([2 ** 20, true]);
  const background = Number((await box.sh("sleep 1000 & echo $!")).stdout);
  await until(() => stateOf(background) === "gone");

  const abandoned = await box.spawn("sleep 1000");
  abandoned.sent.destroy();
  await until(() => stateOf(abandoned.pid) === "gone");

  const other = await create();
  const paused = await other.spawn("sleep 1000");
  await other.post("pause");
  await ok("DELETE", `${other.at}?discard=true`);
  expect((await paused.answer).json.signal).toBe("SIGKILL");
});

it("finds a command again that outlived a killed daemon", async () => {
  const first = await startDaemon();
  const box = await first.create();
  const { pid } = await box.spawn("exec sleep 100");
  await first.stop("SIGKILL");
  const second = await startDaemon({ data: first.data });
  expect((await second.ok("GET", box.at)).status).toBe("running");
  expect((await second.stop()).status).toBe(0);
  await until(() => stateOf(pid) === "gone");
});

it("serves varve's operations as Prometheus metrics", async () => {
  const { ok, call, create } = await startDaemon();
  const box = await create();
  await box.put("a.txt", "one");
  await box.post("snapshots");
  await call("POST", `${box.at}/revert`, { snapshot: "none" });
  const text = String(await ok("GET", "/metrics"));
  expect(text).toContain('varve_operations_total{operation="workspace.revert",outcome="SNAPSHOT_NOT_FOUND"} 1\n');
  expect(text).toContain('varve_operation_duration_seconds_bucket{operation="workspace.snapshot",le="+Inf"} 1\n');
  expect(text).toMatch(/^varve_operation_bytes_total\{operation="workspace.snapshot"\} [1-9]\d+$/m);
});
