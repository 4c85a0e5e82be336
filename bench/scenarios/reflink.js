/** Forks on XFS, where a copy can share its blocks. It needs root, to mount an image. */
import { spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { race } from "../race.js";
import { compare, GiB, KiB } from "../results.js";
import { copy, shell } from "../shell.js";
import { Scratch } from "../site.js";
import { verify } from "../trees.js";
import { Varve } from "../varve.js";

const TITLE = "fork on XFS with reflinks";
const [OF_WORKSPACE, OF_SNAPSHOT, CP] = ["varve, workspace", "varve, snapshot", "cp -a --reflink"];

/** Resolves to the mount point and the function that unmounts it, or to nothing where XFS cannot be had. */
async function mountXfs(scratch, bytes) {
  const [image, point] = [scratch.path("xfs.img"), scratch.path("xfs")];
  mkdirSync(point);
  const script = 'truncate -s "$3" "$1"; mkfs.xfs -q -m reflink=1 "$1"; mount -o loop "$1" "$2"';
  try {
    await shell(script, [image, point, String(bytes)]);
  } catch (error) {
    console.error(`No XFS, which needs root and mkfs.xfs: ${error.message}`);
    return;
  }
  const unmount = () => {
    process.off("exit", unmount);
    spawnSync("umount", ["--lazy", point]);
  };
  // Before the scratch directory is deleted.
  process.prependListener("exit", unmount);
  return { point, unmount };
}

export async function* reflink(run) {
  const expected = run.site.survey();
  // The image is sparse, so it may as well have room for copies that share nothing.
  const copyBytes = [...expected.values()].reduce((sum, { size = 0 }) => sum + size + 8 * KiB, 0);
  const xfs = await mountXfs(run.scratch, GiB + copyBytes * (3 * run.runs + 2));
  if (!xfs) {
    yield compare(TITLE, { varve: null, [CP]: null }, "seconds", []);
    return;
  }
  const scratch = new Scratch(xfs.point);
  const varve = new Varve(scratch.path("varve"), scratch.path("tree"));
  try {
    await copy(run.site.tree, varve.tree);
    await varve.init();
    const { id } = await varve.snapshot();
    const writing = (tool, step) => async (timed) => {
      await varve.stop();
      const to = scratch.path(tool);
      const sample = await timed([varve.tree, varve.path], () => step(to));
      verify(tool, to, expected);
      return sample;
    };
    const samples = await race({ scratch }, run.runs, {
      [OF_WORKSPACE]: writing("varve", (path) => varve.call("copy", { path })),
      [OF_SNAPSHOT]: writing("varve", (to) => varve.fork(id, to)),
      [CP]: writing("cp", (to) => shell('cp -aT --reflink=always "$1" "$2"', [varve.tree, to])),
    });
    yield compare(TITLE, samples, "seconds", [{ against: [CP], atMost: 1 }]);
  } finally {
    await varve.stop();
    xfs.unmount();
  }
}
