import { readdirSync, readFileSync, rmdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";

const RELATIVE_IMPORT = /(?:from |import ?\(?)"(\.[^"]*)\.js"/g;

/** tsc declares every module. This deletes the declarations that no entry leads to, which no user could import. */
export function pruneTypes(dist, entries) {
  const needed = new Set(entries.map((entry) => join(dist, `${entry}.d.ts`)));
  for (const file of needed) {
    for (const [, name] of readFileSync(file, "utf8").matchAll(RELATIVE_IMPORT)) {
      needed.add(join(dirname(file), `${name}.d.ts`));
    }
  }
  prune(dist, needed);
}

function prune(directory, needed) {
  for (const entry of readdirSync(directory, { withFileTypes: true })) {
    const path = join(directory, entry.name);
    if (entry.isDirectory()) prune(path, needed);
    else if (path.endsWith(".d.ts") && !needed.has(path)) rmSync(path);
  }
  if (readdirSync(directory).length === 0) rmdirSync(directory);
}
