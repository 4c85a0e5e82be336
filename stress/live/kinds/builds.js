/** Writers that delete many files and make them again. */
import { execFileSync } from "node:child_process";
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";

const FILES = 200;
const PIECES = 4;

const pieceOf = (name, version) => `${name} ${String(version).padStart(9, "0")}\n`.repeat(200);
const namesEndingIn = (suffix) => Array.from({ length: FILES }, (_, index) => `${index}${suffix}`);

function write(folder, name, version) {
  const descriptor = openSync(join(folder, name), "w");
  for (let piece = 0; piece < PIECES; piece++) writeSync(descriptor, pieceOf(name, version));
  closeSync(descriptor);
}

function writeAll(folder, names, version) {
  mkdirSync(folder, { recursive: true });
  for (const name of names) write(folder, name, version);
}

/** Any file may be missing or half written, but none may mix two versions. */
function checkAll(folder) {
  for (const name of readdirSync(folder)) {
    const text = readFileSync(join(folder, name), "latin1");
    const whole = pieceOf(name, /^\S+ (\d{9})/.exec(text)?.[1] ?? 0).repeat(PIECES);
    if (!whole.startsWith(text)) throw new Error(`${name} is no prefix of any version of it.`);
  }
}

const OBJECTS = namesEndingIn(".o");

export const build = {
  name: "build",
  revert: "succeeds",
  standsInside: true,
  prepare: (directory) => writeAll(join(directory, "out"), OBJECTS, 0),
  open: () => ({
    step(number) {
      const index = (number - 1) % FILES;
      if (index === 0) for (const name of OBJECTS) rmSync(join("out", name), { force: true });
      write("out", OBJECTS[index], number);
    },
  }),
  check: (directory) => checkAll(join(directory, "out")),
};

const SOURCES = namesEndingIn(".c");
const CHECKOUT_TRIES = 20;

function git(...args) {
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
  execFileSync("git", ["-c", "user.name=stress", "-c", "user.email=stress@example.com", ...args], {
    env,
    stdio: "pipe",
  });
}

export const gitCheckout = {
  name: "git-checkout",
  revert: "succeeds",
  standsInside: true,
  prepare: (directory) => writeAll(join(directory, "src"), SOURCES, 0),
  open() {
    git("init");
    for (const version of [1, 2]) {
      writeAll("src", SOURCES, version);
      git("add", "src");
      git("commit", "--message", `Version ${version}`);
      git("tag", `v${version}`);
    }
    return {
      step(number) {
        // git gives up if a revert puts a file where it has just deleted one.
        for (let tries = 1; ; tries++) {
          try {
            return git("checkout", "--force", `v${2 - (number % 2)}`);
          } catch (error) {
            if (tries === CHECKOUT_TRIES) throw error;
          }
        }
      },
    };
  },
  check: (directory) => checkAll(join(directory, "src")),
};
