import { lstatSync, readdirSync } from "node:fs";

/** Each `[path, stat]` below a directory, parents first. Paths start with a slash. */
export function* walk(root) {
  const directories = [""];
  while (directories.length > 0) {
    const directory = directories.pop();
    for (const name of readdirSync(root + directory)) {
      const path = `${directory}/${name}`;
      const stat = lstatSync(root + path);
      if (stat.isDirectory()) directories.push(path);
      yield [path, stat];
    }
  }
}
