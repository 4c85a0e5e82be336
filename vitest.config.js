import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const built = (path) => fileURLToPath(new URL(`dist/${path}`, import.meta.url));

/** What every driver must pass. These run a second time, on real overlay mounts. */
const CONFORMANCE = [
  "test/{capture,fork,lifecycle,model,revert,tree}/*.test.js",
  "test/stress/{racing,trust}.test.js",
];

export default defineConfig({
  // Tests run what is shipped: workers cannot load TypeScript, and Node loads dist/ as it is.
  resolve: {
    alias: { "varve/agent": built("agent/index.js"), "varve/s3": built("s3.js"), varve: built("index.js") },
  },
  test: {
    projects: [
      { extends: true, test: { name: "all", include: ["test/**/*.test.js"] } },
      {
        extends: true,
        test: {
          name: "overlay",
          include: CONFORMANCE,
          exclude: ["**/unprivileged.test.js"],
          env: { VARVE_TEST_DRIVER: "overlay" },
          setupFiles: "test/overlay/setup.js",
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
