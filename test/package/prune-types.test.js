import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { pruneTypes } from "../../scripts/prune-types.js";
import { scratch, write } from "../support/sandbox.js";

test("only the declarations that an entry leads to stay, through any kind of import", () => {
  const dist = scratch();
  write(dist, {
    "index.d.ts": 'export type { A } from "./api/a.js";\nimport "./global.js";',
    "api/a.d.ts": 'import type { Stats } from "node:fs";\nexport type A = import("../b.js").B | Stats;',
    "b.d.ts": 'import type { A } from "./api/a.js";',
    "global.d.ts": "",
    "api/unused.d.ts": "",
    "inner/deep/unused.d.ts": 'import "../../b.js";',
    "code.js": "",
  });
  pruneTypes(dist, ["index"]);
  const left = readdirSync(dist, { recursive: true }).sort();
  expect(left).toEqual(["api", "api/a.d.ts", "b.d.ts", "code.js", "global.d.ts", "index.d.ts"]);
});
