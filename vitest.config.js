import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

export default defineConfig({
  // Tests run what is shipped: workers cannot load TypeScript, and Node loads dist/ as it is.
  resolve: { alias: { varve: fileURLToPath(new URL("dist/index.js", import.meta.url)) } },
  test: {
    include: ["test/**/*.test.js"],
    server: { deps: { external: [/\/dist\//] } },
    pool: "forks",
    // These only catch a hang. Speed is the benchmark's business.
    testTimeout: 180_000,
    hookTimeout: 180_000,
  },
});
