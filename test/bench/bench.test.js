import { execFile, execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { drawChart } from "../../bench/chart.js";
import { floor } from "../../bench/floor.js";
import { watchingLoop } from "../../bench/probes.js";
import { compare } from "../../bench/results.js";
import { verifySparse, writeTwins } from "../../bench/sparse.js";
import { survey, verify, writeNoise, writeSmallTree } from "../../bench/trees.js";
import { needsPrograms } from "../support/needs.js";
import { scratch, write } from "../support/sandbox.js";

const MAIN = fileURLToPath(new URL("../../bench/main.js", import.meta.url));
const FILE = "package-0/src/file-0.txt";

/** Runs the benchmark on a small corpus, with shell scripts in place of some programs. */
async function bench(only, programs) {
  const root = scratch();
  const [corpus, bin, work] = ["corpus", "bin", "work"].map((name) => join(root, name));
  writeSmallTree(corpus);
  const before = survey(corpus);
  fs.mkdirSync(work);
  write(bin, programs);
  for (const name of Object.keys(programs)) fs.chmodSync(join(bin, name), 0o755);

  const args = [MAIN, "--json", "--quick", "--runs", "1", "--only", only, "--corpus", corpus, "--scratch", work];
  args.push("--peers", "git,restic,tar");
  const env = { ...process.env, PATH: `${bin}:${process.env.PATH}`, REAL_PATH: process.env.PATH };
  const outcome = await new Promise((resolve) => {
    execFile(process.execPath, args, { env }, (error, json, text) =>
      resolve({ status: error?.code ?? 0, json, text }),
    );
  });
  expect(survey(corpus)).toEqual(before);
  expect(fs.readdirSync(work)).toEqual([]);
  return { ...outcome, report: JSON.parse(outcome.json) };
}

it("measures varve beside git and tar, and shows a missing peer as missing", async (context) => {
  needsPrograms(context, "git", "tar", "zstd");
  const { status, report, text } = await bench("first-snapshot,fork,snapshot,revert", {
    restic: "#!/bin/sh\nexit 127",
  });

  expect(status, text).toBe(0);
  const results = Object.fromEntries(report.results.map((result) => [result.title, result]));
  const { figures, targets } = results["first snapshot"];
  expect(figures.restic).toBeNull();
  expect(Object.keys(figures)).toEqual(["varve", "floor", "git", "restic", "tar"]);
  expect(targets).toMatchObject([
    { against: ["restic"], verdict: "peer missing" },
    { against: ["git"], value: figures.varve.median / figures.git.median },
    { against: ["jj"], verdict: "peer missing" },
    { against: ["tar"], value: figures.varve.median / figures.tar.median },
  ]);
  expect(text).toMatch(/restic +missing/);
  expect(results["fork to a new directory"].figures.tar.samples).toHaveLength(1);
  expect(results["revert after 10 files changed"].figures.varve.samples).toHaveLength(3);
  const stored = results["bytes stored"].figures;
  expect(stored["varve, no reserve"].median).toBeLessThan(stored.varve.median);
  expect(results["mean growth of the store for such a snapshot"].targets[0].value).toBeGreaterThan(0);
  expect(drawChart(report).match(/class="heading"/g)).toHaveLength(5);
});

it("charts saved results, the latest of each, and marks the peers that beat varve", () => {
  const root = scratch();
  const saved = (name, ...rows) => {
    const results = rows.map(([corpus, varve, git]) => {
      const samples = { varve: [{ seconds: varve }], git: [{ seconds: git }], jj: null };
      return { corpus, ...compare("first snapshot", samples, "seconds", []) };
    });
    write(root, { [name]: JSON.stringify({ machine: {}, quick: false, corpora: [], results, failures: [] }) });
    return join(root, name);
  };
  const files = [saved("1.json", ["a&b", 9, 9], ["c", 2, 8]), saved("2.json", ["a&b", 4, 1])];
  execFileSync(process.execPath, [MAIN, "--from", ...files, "--chart", join(root, "chart.svg")]);

  const svg = fs.readFileSync(join(root, "chart.svg"), "utf8");
  const bars = [...svg.matchAll(/<g class="(\w+)"><text.*?>(.*?)<.*width="(\d+)".*>(.+)<\/text>/g)];
  expect(bars.map((match) => match.slice(1).join(" "))).toEqual([
    "ahead git 53 1 s (0.25x)",
    "varve varve 210 4 s",
    "varve varve 53 2 s",
    "behind git 210 8 s (4x)",
  ]);
  expect(svg).toContain("a&#38;b");
});

it("has floors that save and restore a whole tree, and check its hashes", async () => {
  const root = scratch();
  const [tree, store, copy] = ["tree", "store", "copy"].map((name) => join(root, name));
  writeSmallTree(tree, 300);
  writeNoise(join(tree, "large"), 5_500_000);
  fs.chmodSync(join(tree, "large"), 0o444);
  fs.writeFileSync(join(tree, "empty"), "");
  fs.symlinkSync("large", join(tree, "link"));
  await floor("save", tree, store);
  await floor("restore", store, copy);
  verify("floor", copy, survey(tree));

  // zstd keeps noise as it is, so only the hash can tell.
  const start = fs.readFileSync(join(tree, "large")).subarray(0, 32);
  for (const path of fs.readdirSync(store).map((name) => join(store, name))) {
    const bytes = fs.readFileSync(path);
    if (bytes.includes(start))
      fs.writeFileSync(path, bytes.fill(0, bytes.indexOf(start), bytes.indexOf(start) + 32));
  }
  await expect(floor("restore", store, `${copy}-2`)).rejects.toThrow("/large has another hash");
});

it("finds a byte in what should be a hole of a sparse image, and data that has become one", () => {
  const root = scratch();
  const [sparse, dense, copy] = ["sparse", "dense", "copy"].map((name) => join(root, name));
  writeTwins({ sparse, dense }, 64 << 20, 1 << 20);
  execFileSync("cp", ["--sparse=always", sparse, copy]);
  verifySparse(copy, sparse);

  fs.truncateSync(copy, (64 << 20) - 1);
  fs.appendFileSync(copy, "!");
  expect(() => verifySparse(copy, sparse)).toThrow("other bytes");
  expect(() => verifySparse(sparse, copy)).toThrow("other bytes");
});

it("fails, and gives no figure, when a tool restores a wrong tree", async (context) => {
  needsPrograms(context, "git", "tar", "zstd");
  const tar = `#!/bin/sh\nPATH=$REAL_PATH\nexec tar --exclude=./${FILE} "$@"`;
  const { status, report } = await bench("fork", { tar });

  expect(status).toBe(1);
  expect(report.results).toEqual([]);
  expect(report.failures).toMatchObject([{ message: `tar restored a wrong tree: ${FILE} is missing.` }]);
});

it.each([
  ["has other content", (path) => fs.writeFileSync(path, "x".repeat(2048))],
  ["has another type or mode", (path) => fs.chmodSync(path, 0o604)],
  ["has another mtime", (path) => fs.utimesSync(path, 1, 1)],
  ["should not be there", (path) => fs.writeFileSync(`${path}.new`, "")],
])("verification finds a file that %s", (problem, damage) => {
  const root = scratch();
  writeSmallTree(root);
  const expected = survey(root);
  damage(join(root, FILE));
  expect(() => verify("varve", root, expected)).toThrow(problem);
});

it("judges a median against the better peer's, and a limit against the highest sample", () => {
  const times = (...values) => values.map((seconds) => ({ seconds }));
  const samples = { varve: times(9, 3, 1), git: times(1, 3), tar: times(6) };
  const { targets } = compare("fork", samples, "seconds", [
    { against: ["git", "tar"], atMost: 1.5 },
    { against: ["git"], below: 1.5 },
    { atMost: 8 },
  ]);
  expect(targets.map(({ value, verdict }) => `${value} ${verdict}`)).toEqual(["1.5 met", "1.5 missed", "9 missed"]);
});

it("gives the figures of a host, each in its unit", async () => {
  const { status, report, text } = await bench("event-loop,cycles,memory-image", { restic: "#!/bin/sh\nexit 127" });

  expect(status, text).toBe(0);
  const find = (words) => report.results.filter(({ title }) => title.includes(words));
  expect(find("at worst").map(({ unit }) => unit)).toEqual(Array(4).fill("seconds"));
  expect(find("open descriptors")).toMatchObject([{ unit: "count" }]);
  const [runs, scattered] = find("memory image").map(({ figures }) => figures.varve.median);
  expect(runs).toBeGreaterThan(512 * 1024);
  expect(scattered).toBeGreaterThan(runs);
});

it("sees a block of the event loop, even at the very end of a call", async () => {
  const block = async () => void Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 120);
  const { worstSeconds, p99Seconds } = await watchingLoop(block);
  expect(worstSeconds).toBeGreaterThan(0.11);
  expect(p99Seconds).toBeGreaterThan(0.1);
});
