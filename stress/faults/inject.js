/** Makes one system call of this process fail, by attaching strace to the thread that will make it. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { callsIn, FORMAT, pathIn } from "../power/strace.js";

const NAMING = "open openat openat2 mkdir mkdirat symlink symlinkat link linkat rename renameat renameat2";
const REMOVING = "unlink unlinkat rmdir";
const WRITING = "write writev pwrite64 pwritev ftruncate fsync fdatasync syncfs";
const READING = "read pread64 getdents64 readlinkat statx newfstatat fstat access faccessat flistxattr";
const LABELLING = "chmod fchmod fchmodat utimensat";

/** The calls that can fail in each way. */
const CALLS = {
  EIO: [NAMING, REMOVING, WRITING, READING, LABELLING].join(" ").split(" "),
  EACCES: [NAMING, REMOVING, "statx access faccessat"].join(" ").split(" "),
  ENOSPC: [NAMING, WRITING].join(" ").split(" "),
};

/** Resolves to a function that ends the tracing, and resolves to the log. */
async function attach(args, log) {
  const strace = spawn("strace", [...FORMAT, "-o", log, ...args], { stdio: ["ignore", "ignore", "pipe"] });
  const ended = once(strace, "close");
  let said = "";
  await new Promise((attached, failed) => {
    strace.stderr.on("data", (text) => {
      said += text;
      if (said.includes("attached")) attached();
    });
    ended.then(() => failed(new Error(`strace could not attach: ${said}`)), failed);
  });
  return async () => {
    strace.kill("SIGINT");
    await ended;
    return readFileSync(log, "latin1");
  };
}

/** The files that a call is about: that of its first argument, and where that is a directory, the name in it. */
function pathsOf({ name, args }) {
  const [first, second] = name.startsWith("symlink") ? args.slice(1) : args;
  const isRelative = /at2?$|^statx$|^newfstatat$/.test(name);
  return isRelative ? [pathIn(first), resolve(pathIn(first), pathIn(second))] : [pathIn(first)];
}

/** Watches `work`, and lists each way in which one of its calls on a file in `root` can fail. */
export async function listFaults(root, log, work) {
  const detach = await attach(["-f", "-p", process.pid, "-e", `trace=${CALLS.EIO.map((name) => `?${name}`)}`], log);
  await work();
  const [paths, counts, faults] = [new Set(), new Map(), []];
  for (const call of callsIn(await detach())) {
    const ours = pathsOf(call).filter((path) => path.startsWith(`${root}/`));
    const { thread, name, args } = call;
    // Some threads are those of child processes, which will have other ids the next time.
    if (ours.length === 0 || !isOwn(thread)) continue;
    for (const path of ours) paths.add(path);
    const nth = (counts.get(`${thread} ${name}`) ?? 0) + 1;
    counts.set(`${thread} ${name}`, nth);
    for (const [errno, names] of Object.entries(CALLS)) {
      const takesNoSpace = errno === "ENOSPC" && name.startsWith("open") && !args.join().includes("O_CREAT");
      if (names.includes(name) && !takesNoSpace)
        faults.push({ thread, name, nth, errno, path: ours.at(-1), paths });
    }
  }
  return faults;
}

function isOwn(thread) {
  try {
    return readFileSync(`/proc/self/task/${thread}/stat`).length > 0;
  } catch {
    return false;
  }
}

/** Fails the call, and if `lasting`, every later one of its name. Resolves to a function that ends that. */
export async function inject({ thread, name, nth, errno, paths }, lasting, log) {
  const rule = `inject=${name}:error=${errno}:when=${nth}${lasting ? "+" : ""}`;
  const only = [...paths].flatMap((path) => ["-P", path]);
  const detach = await attach(["-p", thread, ...only, "-e", `trace=${name}`, "-e", rule], log);
  return async () => (await detach()).includes("(INJECTED)");
}
