/**
 * The cross-check, which assumes nothing about filesystems. The story runs on ext4 on a loop device, whose backing file
 * holds only what ext4 has sent to its disk. So a copy of that file is what a power loss would leave.
 */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Random } from "../random.js";
import { mounted, newFileSystem } from "./mounts.js";
import { checkAfterLoss, clear } from "./oracle.js";
import { ACTOR } from "./record.js";

const MEGABYTES = 24;
/** After this many cuts, they come half as often. */
const THINNING = 20;

/** The kernel may write meanwhile, and only two equal readings show one instant. */
function copyAtRest(from, to) {
  let [earlier, later] = [undefined, fs.readFileSync(from)];
  while (!earlier?.equals(later)) [earlier, later] = [later, fs.readFileSync(from)];
  fs.writeFileSync(to, later);
}

/** Resolves once no thread is in a system call any more. */
async function stop({ pid }) {
  process.kill(pid, "SIGSTOP");
  const isRunning = (thread) => !/\) [TZ]/.test(fs.readFileSync(`/proc/${pid}/task/${thread}/stat`, "latin1"));
  try {
    while (fs.readdirSync(`/proc/${pid}/task`).some(isRunning)) await sleep(1);
  } catch {
    // It has ended.
  }
}

/** Lends `work` a new filesystem at the story's root, the actor's command line, and a way to cut the power. */
function onLoopDevice({ plot, scenes, scratch }, work) {
  const [disk, copy, marks] = ["disk", "copy", "marks"].map((name) => join(scratch, name));
  fs.writeFileSync(marks, "");
  const progress = () => JSON.parse(fs.readFileSync(marks, "utf8").split("\n").at(-2) ?? "null");
  const cut = async () => {
    const mark = progress();
    copyAtRest(disk, copy);
    // Over the original, because a store knows its workspaces by their paths.
    await mounted(["-o", "loop", copy], plot.root, () => checkAfterLoss(plot, scenes, mark)).catch((cause) => {
      const where = `${mark.phase} of "${scenes[mark.index].name}"`;
      throw new Error(`Story ${plot.seed}: ext4 loses its power at the ${where}. The disk is ${copy}.`, { cause });
    });
  };
  return mounted(newFileSystem("ext4", disk, MEGABYTES), plot.root, () => {
    clear(plot.root);
    execFileSync("sync", ["--file-system", plot.root]);
    // The overlays that it mounts must be gone for whoever looks at the copy.
    return work(["unshare", "--mount", process.execPath, ACTOR, JSON.stringify(plot), marks], cut, progress);
  });
}

/** Stops the story every few milliseconds, and cuts the power there if `share` says so. Resolves to how often it did. */
export function cutOnExt4(story, share) {
  return onLoopDevice(story, async ([program, ...args], cut, progress) => {
    const random = new Random(story.plot.seed, "ext4");
    const actor = spawn(program, args, { stdio: "inherit" });
    const ended = once(actor, "exit");
    let cuts = 1;
    try {
      while (await Promise.race([ended.then(() => false), sleep(1 + random.below(6), true)])) {
        // On a slow machine the story has more such moments, and the cuts must not grow in step.
        if (!progress() || !random.chance(share / (1 + cuts / THINNING))) continue;
        await stop(actor);
        await cut();
        cuts++;
        actor.kill("SIGCONT");
      }
    } finally {
      actor.kill("SIGKILL");
      await ended;
    }
    if (actor.exitCode !== null) throw new Error("The story failed on ext4.");
    await cut();
    return cuts;
  });
}

/** The control: whether a loss is noticed when strace answers every sync in the kernel's place. */
export function noticesNoSyncs(story) {
  return onLoopDevice(story, async (command, cut) => {
    const syncs = "fsync,fdatasync,syncfs";
    const args = ["-qq", "-f", "-o", "/dev/null", "-e", `trace=${syncs}`, "-e", `inject=${syncs}:retval=0`];
    const [, signal] = await once(spawn("strace", [...args, ...command], { stdio: "inherit" }), "exit");
    if (signal !== "SIGKILL") throw new Error("The story failed without its syncs.");
    return cut().then(
      () => false,
      ({ cause }) => cause.code === "ERR_ASSERTION" || cause.name === "VarveError",
    );
  });
}
