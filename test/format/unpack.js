/** Finds and unpacks the frozen fixtures. The stress tests use it too, so it needs no test runner. */
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import * as zstd from "../support/zstd.js";

export const fixturePath = (set, name) => fileURLToPath(new URL(`fixtures/${set}/${name}`, import.meta.url));

/** "1" was written when format 1 was frozen, "0.1.0" by that release, and each later format has its number. */
export const SETS = readdirSync(new URL("fixtures", import.meta.url)).filter((set) =>
  existsSync(fixturePath(set, "facts.json")),
);

export function unpackInto(cwd, set, name) {
  const input = zstd.decompress(readFileSync(fixturePath(set, `${name}.tar.zst`)));
  execFileSync("tar", ["-x", "--numeric-owner", "--xattrs", "--xattrs-include=*"], { cwd, input });
  return cwd;
}
