/** Runs the targets of fuzz.cc under libFuzzer, with the address, leak and undefined-behaviour sanitizers. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { promisify } from "node:util";
import { buildAddon, CXX_FLAGS, filesIn } from "../../scripts/build-native.js";
import { inProject } from "../../scripts/native-checks.js";
import { join as bytesOf, frameOf, sized, uint } from "../../test/format/second-implementation.js";

const run = promisify(execFile);
const TEXT = Buffer.from("text that compresses ".repeat(8));
const OBJECTS = [Buffer.from("a"), Buffer.from("bc"), TEXT];

/** Each with valid inputs to start from, and the number of inputs in a full run. */
const TARGETS = {
  frames: { inputs: 1_000_000, seeds: [false, true].map((compress) => frameOf(OBJECTS, { compress }).bytes) },
  damagedFrames: { inputs: 1_000_000, seeds: [bytesOf(sized(bytesOf(uint(20), "x")), OBJECTS.map(sized))] },
  entries: {
    inputs: 2_000_000,
    seeds: [bytesOf(sized("name"), [2, 0o777, 0, 0, 0, 0].map(uint), sized("target"))],
  },
  listings: {
    inputs: 2_000_000,
    seeds: [
      bytesOf([1, 0o644, 9, 2, 1, 1, 2, 3, 4, 5].map(uint), sized("name"), uint(8), uint(9), sized("version")),
    ],
  },
  indexes: {
    inputs: 100_000,
    seeds: [
      bytesOf(
        sized(bytesOf(uint(30), sized("x"))),
        [
          ["a", "one", "a/b", TEXT, "a0", "two"],
          ["a", ""],
        ].map((changes) => sized(bytesOf(changes.map(sized)))),
      ),
    ],
  },
  chunker: { inputs: 10_000, seeds: [bytesOf([70_000, 200_000, 1, 4096, 0, 262_000, 3, 4095, 0, 9, 5].map(uint))] },
};

/** It must be found, or the fuzzers prove nothing. */
const BUG = { file: "frame.cc", replace: "offsets.back() != table", by: "false", target: "frames" };

/** Returns the paths of the fuzzer, and of one with the planted bug. */
async function build(scratch) {
  const zstd = await buildAddon(join(scratch, "zstd.node"), { sources: [] });
  const flags = [
    ...CXX_FLAGS,
    "-O1",
    "-g1",
    "-D_GLIBCXX_ASSERTIONS",
    "-fsanitize=fuzzer,address,undefined",
    "-fno-sanitize-recover=all",
  ];
  const sound = inProject(`native/format/${BUG.file}`);
  const [code, buggy] = [readFileSync(sound, "utf8"), join(scratch, "buggy.cc")];
  assert(code.includes(BUG.replace), `${BUG.file} no longer has the code that the bug replaces.`);
  writeFileSync(buggy, code.replace(BUG.replace, BUG.by));
  const others = [
    ...filesIn(inProject("native/format"), /\.cc$/).filter((file) => file !== sound),
    ...filesIn(inProject("native/system"), /\.cc$/),
    inProject("stress/native/fuzz.cc"),
  ];
  const shared = join(scratch, "shared.cc");
  writeFileSync(shared, others.map((file) => `#include "${file}"\n`).join(""));
  await run("clang++", [...flags, "-c", shared, "-o", `${shared}.o`]);
  const link = async (source) => {
    const program = join(scratch, `fuzz-${basename(source, ".cc")}`);
    await run("clang++", [...flags, source, `${shared}.o`, ...zstd, "-o", program]);
    return program;
  };
  return Promise.all([sound, buggy].map(link));
}

/** Resolves to how many edges of the code the inputs reached. A failing input stays in `directory`. */
async function fuzz(program, name, seed, inputs, directory) {
  mkdirSync(join(directory, "corpus"), { recursive: true });
  for (const [number, bytes] of TARGETS[name].seeds.entries())
    writeFileSync(join(directory, `corpus/${number}`), bytes);
  // To libFuzzer, the seed 0 means any.
  const args = [`-seed=${seed + 1}`, `-runs=${inputs}`, "-timeout=20", "-malloc_limit_mb=64", "corpus"];
  const options = { cwd: directory, env: { ...process.env, VARVE_FUZZ_TARGET: name }, maxBuffer: 1 << 26 };
  const { stderr } = await run(program, args, options).catch(({ stderr }) => {
    throw new Error(`The target ${name} failed, in ${directory}:\n${stderr.replace(/^#\d+\t.*\n/gm, "")}`);
  });
  return Number(/DONE +cov: (\d+)/.exec(stderr)[1]);
}

export async function runFuzzers({ seed, scale, scratch, log }) {
  const [program, buggy] = await build(scratch);
  const figures = { inputs: 0 };
  for (const [name, target] of Object.entries(TARGETS)) {
    const inputs = scale === "full" ? target.inputs : target.inputs / 50;
    const edges = await fuzz(program, name, seed, inputs, join(scratch, name));
    log(`${name}: ${inputs} inputs reached ${edges} edges`);
    figures.inputs += inputs;
    figures[`${name}Edges`] = edges;
  }
  const planted = fuzz(buggy, BUG.target, seed, TARGETS[BUG.target].inputs, join(scratch, "bug"));
  // A wrong length reads out of bounds, or first asks for more memory than the limit.
  await assert.rejects(planted, /AddressSanitizer|out-of-memory/, "The fuzzer missed the planted bug.");
  log("caught the planted bug: a frame's lengths are trusted");
  return figures;
}
