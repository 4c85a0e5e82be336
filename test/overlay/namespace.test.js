/** The driver without root's powers: in a user namespace. */
import { execFile, spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { MAIN } from "../cli/run.js";
import { needs } from "../support/needs.js";
import { refusal } from "../support/sandbox.js";
import { forked, unmount } from "./support.js";

const PROJECT = fileURLToPath(new URL("../..", import.meta.url));

function needsUserNamespace(context) {
  needs(context, spawnSync("unshare", ["-Urm", "true"]).status === 0, "unshare, and user namespaces");
}

test("the overlay's own tests pass there too", { timeout: 900_000 }, async (context) => {
  needsUserNamespace(context);
  const files = ["capture", "revert", "cache", "sandboxes"].map((name) => `test/overlay/${name}.test.js`);
  const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run", "--maxWorkers=1", "--reporter=json"];
  const { stdout } = await new Promise((resolve) =>
    execFile("unshare", ["-Urm", ...vitest, ...files], { cwd: PROJECT }, (_error, stdout) => resolve({ stdout })),
  );
  const tests = JSON.parse(stdout).testResults.flatMap(({ assertionResults }) => assertionResults);
  expect(
    tests.flatMap(({ fullName, failureMessages }) => failureMessages.map((why) => `${fullName}: ${why}`)),
  ).toEqual([]);
  expect(tests.filter(({ status }) => status === "passed").length).toBeGreaterThan(40);
});

test("each command may have a namespace of its own, and the live layer lasts from one to the next", async (context) => {
  needsUserNamespace(context);
  const { root, store, ws } = await forked(context, "mkdir d; echo one > d/a; echo two > b; chown 12345:12345 b");
  const run = (script) =>
    spawnSync("unshare", ["-Urm", "sh", "-ec", `varve() { "$0" "$MAIN" "$@"; }; ${script}`, process.execPath], {
      cwd: root,
      env: { PATH: process.env.PATH, MAIN, VARVE_STORE: store.path },
      encoding: "utf8",
    });
  expect(run("varve fork base --to worker --driver overlay; rm -r worker/d; mkdir worker/d")).toMatchObject({
    status: 0,
  });
  const status = run("varve -w worker status; ls worker worker/d");
  expect(status).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/d\/a\n[\s\S]*worker:\nb\nd\n\nworker\/d:\n$/),
  });
  // An owner that the namespace cannot give is carried forward.
  const { id } = JSON.parse(
    run("varve -w worker exec -- sh -c 'echo more >> b'; varve -w worker --json snapshot").stdout,
  );
  expect((await store.snapshots.resolve(id, "b")).entry).toMatchObject({ uid: 12345, size: 9 });

  // The marks in an upper directory mean nothing to a mount with other privileges.
  const worker = await store.workspaces.get("worker");
  expect((await refusal(worker.snapshot(), "UNSUPPORTED")).details.reason).toBe("other-privileges");
  unmount(ws);
  expect(run("varve -w main snapshot")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("made as root"),
  });
});
