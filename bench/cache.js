/** What is slow to make and does not depend on varve is kept between runs: above all, the two named corpora. */
import { existsSync, mkdirSync, mkdtempSync, renameSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { remove, shell } from "./shell.js";

const RECIPES = {
  app: `echo '{ "private": true }' > package.json
    npm install --ignore-scripts --no-audit --no-fund typescript@5 vitest@4 @aws-sdk/client-s3 eslint@9 next@15 \\
      react react-dom lodash rxjs date-fns`,
  linux: `apt-get download linux-source-6.1
    dpkg-deb --fsys-tarfile linux-source-*.deb | tar -xO ./usr/src/linux-source-6.1.tar.xz | tar -xJ --strip-components=1
    rm linux-source-*.deb`,
};

export const CORPUS_NAMES = Object.keys(RECIPES);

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
  const path = CORPUS_NAMES.includes(nameOrPath)
    ? await cached(cache, nameOrPath, (cwd) => shell(RECIPES[nameOrPath], [], { cwd }))
    : resolve(nameOrPath);
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Error(`The corpus ${nameOrPath} is neither a directory nor one of ${CORPUS_NAMES.join(", ")}.`);
  }
  return { name: basename(path), path };
}
