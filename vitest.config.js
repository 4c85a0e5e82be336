import { spawnSync } from "node:child_process";
import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const built = (path) => fileURLToPath(new URL(`dist/${path}`, import.meta.url));

/** The suites that take longest, most of them because they drive real programs. `npm run test:slow` runs them. */
const SLOW = [
  "test/{bench,examples,hooks,inspector,live,model,package,stress}/*.test.js",
  "test/capture/{kept,nested-ignore}.test.js",
  "test/cli/terminal.test.js",
  "test/fork/relocate.test.js",
  "test/gc/{concurrency,full-disk}.test.js",
  "test/git/{commands,kinds}.test.js",
  "test/host/limits.test.js",
  "test/limits/paths.test.js",
  "test/overlay/{cache,capture,mounts,namespace}.test.js",
  "test/image/{open,refusals}.test.js",
  "test/archive/{bad-tar,zip}.test.js",
  "test/repair/{catalog,layers,packs}.test.js",
  "test/remote/{cli,damage,encrypted,faults,gc,moving,persistence,removal,servers,tags}.test.js",
  "test/revert/crash.test.js",
];

/** CI has no time for these, and faster suites cover the same code. `npm run test:release` runs them. */
const RELEASE = [
  "test/bench/bench.test.js",
  "test/examples/daemon-stop.test.js",
  "test/git/kinds.test.js",
  "test/remote/persistence.test.js",
  "test/stress/{fuzz,live,load}.test.js",
];
const RELEASE_ON_OVERLAYS = ["test/fork/relocate.test.js", "test/model/model.test.js", "test/stress/trust.test.js"];

/** What every driver must pass. These run a second time, on real overlay mounts. */
const CONFORMANCE = [
  "test/{apply,capture,fork,git,lifecycle,live,model,revert,tree}/*.test.js",
  "test/stress/{racing,trust}.test.js",
];

const ON_OVERLAYS = { env: { VARVE_TEST_DRIVER: "overlay" }, setupFiles: "test/overlay/setup.js" };

// A new mount namespace holds on to every mount that it can see, which then cannot be made again. Files run side by side,
// so each gets a namespace of its own. No mount outlives it either.
if (!process.env.VARVE_TEST_NODE && spawnSync("unshare", ["--mount", "true"]).status === 0) {
  process.env.VARVE_TEST_NODE = process.execPath;
  process.execPath = fileURLToPath(new URL("test/support/node-apart.sh", import.meta.url));
}

// The tests reach no outside host, and these certificates add 80 ms to each of their thousands of starts of Node.js.
delete process.env.NODE_EXTRA_CA_CERTS;

/** A few tests import source files. Those look for the addon beside themselves, as they do in a bundle. */
const findAddon = {
  name: "find-addon",
  transform: (code, id) =>
    id.endsWith("/src/platform/addons.ts")
      ? code.replaceAll("import.meta.url", JSON.stringify(new URL("dist/index.js", import.meta.url)))
      : undefined,
};

export default defineConfig({
  plugins: [findAddon],
  // Tests run what is shipped: workers cannot load TypeScript, and Node loads dist/ as it is.
  resolve: {
    alias: { "varve/agent": built("agent/index.js"), "varve/s3": built("s3.js"), varve: built("index.js") },
  },
  test: {
    projects: [
      { extends: true, test: { name: "quick", include: ["test/**/*.test.js"], exclude: SLOW } },
      { extends: true, test: { name: "slow", include: SLOW, exclude: RELEASE } },
      { extends: true, test: { name: "release", include: RELEASE } },
      { extends: true, test: { name: "release-overlay", include: RELEASE_ON_OVERLAYS, ...ON_OVERLAYS } },
      {
        extends: true,
        test: {
          name: "overlay",
          include: CONFORMANCE,
          exclude: [
            // These need a user who may not mount, and files on another filesystem than the store's.
            "**/unprivileged.test.js",
            "**/capture/limits.test.js",
            // These take minutes, and vary only what git does. The other tests of git cover the driver.
            "**/git/{commands,kinds}.test.js",
            ...RELEASE_ON_OVERLAYS,
          ],
          ...ON_OVERLAYS,
        },
      },
    ],
    server: { deps: { external: [/\/dist\//] } },
    pool: "forks",
    // Much of their time goes to waiting for the disk and for other processes.
    maxWorkers: Math.min(8, 2 * availableParallelism()),
    // These only catch a hang. Speed is the benchmark's business.
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
