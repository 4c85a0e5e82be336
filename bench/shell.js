import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";

/**
 * Runs a bash script with `args` as $1, $2, ... The shell keeps the time, so that a peer is not charged for
 * forking this large process.
 */
export async function shell(script, args = [], { cwd, env } = {}) {
  const timed = `set -eo pipefail\necho $EPOCHREALTIME >&3\n${script}\necho $EPOCHREALTIME >&3`;
  const child = spawn("bash", ["-c", timed, "bench", ...args], {
    cwd,
    // Node would read those certificates at each start, which takes longer than the start itself.
    env: { ...process.env, LC_ALL: "C", NODE_EXTRA_CA_CERTS: undefined, ...env },
    stdio: ["ignore", "pipe", "pipe", "pipe"],
  });
  const [[status], output, errors, clock] = await Promise.all([
    once(child, "close"),
    ...child.stdio.slice(1).map((stream) => text(stream)),
  ]);
  if (status !== 0) throw new Error(`\`${script}\` failed: ${errors.trim()}`);
  const [started, ended] = clock.split("\n").map(Number);
  return { seconds: ended - started, output: output.trim() };
}

/** Writes out what earlier steps left dirty, so that the next one does not pay for it. */
export const settle = (path) => shell('sync --file-system "$1"', [path]);

/** Reads every file at these paths, and the tools themselves. Some hosts drop idle pages within a minute. */
export function warm(paths) {
  const script = `mapfile -t programs < <(command -v git jj restic tar zstd cp rsync)
    find -H "$@" "\${programs[@]}" -type f -print0 | xargs -0 -P "$(nproc)" cat > /dev/null`;
  return shell(script, [...paths, process.execPath]);
}

/** Reads the names and the metadata below a directory, and none of the content. */
export const warmListing = (path) => shell('find -H "$1" -printf "%s" > /dev/null', [path]);

export const copy = (from, to) => shell('cp -aT "$1" "$2"', [from, to]);

export function remove(path) {
  // Only root can empty a read-only directory as it is.
  const script = 'rm -rf "$0" 2>/dev/null || { chmod -R u+rwX "$0" && rm -rf "$0"; }';
  spawnSync("sh", ["-c", script, path], { stdio: "inherit" });
}
