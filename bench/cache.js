/** What is slow to make and does not depend on varve is kept between runs: above all, the named corpora. */
import { existsSync, mkdirSync, mkdtempSync, renameSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { remove, shell } from "./shell.js";
import { writeManyFiles } from "./trees.js";

const RECIPES = {
  app: `echo '{ "private": true }' > package.json
    npm install --ignore-scripts --no-audit --no-fund typescript@5 vitest@4 @aws-sdk/client-s3 eslint@9 next@15 \\
      react react-dom lodash rxjs date-fns`,
  linux: `apt-get download linux-source-6.1
    dpkg-deb --fsys-tarfile linux-source-*.deb | tar -xO ./usr/src/linux-source-6.1.tar.xz | tar -xJ --strip-components=1
    rm linux-source-*.deb`,
};

export const CORPUS_NAMES = Object.keys(RECIPES);

/** `files-1000000` has that many small files, a hundred to a directory; `wide-200000` has them all in one. */
function builderOf(name) {
  if (CORPUS_NAMES.includes(name)) return (cwd) => shell(RECIPES[name], [], { cwd });
  const [, shape, count] = name.match(/^(files|wide)-(\d+)$/) ?? [];
  return shape && ((root) => writeManyFiles(root, Number(count), { wide: shape === "wide" }));
}

/** The path of an entry, which `build` fills if it is not there yet. */
export async function cached(cache, name, build) {
  const path = join(cache, name);
  if (existsSync(path)) return path;
  console.error(`Building ${path}, once.`);
  mkdirSync(cache, { recursive: true });
  const draft = mkdtempSync(`${path}.draft-`);
  try {
    await build(draft);
    renameSync(draft, path);
  } finally {
    remove(draft);
  }
  return path;
}

export async function findCorpus(nameOrPath, cache) {
  const build = builderOf(nameOrPath);
  const path = build ? await cached(cache, nameOrPath, build) : resolve(nameOrPath);
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Error(
      `The corpus ${nameOrPath} is neither a directory nor one of ${CORPUS_NAMES.join(", ")}, files-N and wide-N.`,
    );
  }
  return { name: basename(path), path };
}
