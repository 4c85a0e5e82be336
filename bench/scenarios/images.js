/** Carrying a snapshot to another host. */
import { statSync } from "node:fs";
import { tar } from "../peers.js";
import { each, race } from "../race.js";
import { compare, KiB, MiB, peakMemory } from "../results.js";
import { shell } from "../shell.js";
import { pickFiles, verify, verifyRead } from "../trees.js";
import { Varve } from "../varve.js";
import { forking } from "./workspace.js";

/** An image of the site's tree as it is now, and the id of its snapshot. */
export function imageOf(site) {
  return site.once("image", async () => {
    const { repository, id } = await site.saved("varve");
    const file = site.scratch.path("image");
    await repository.call("export", { id, file });
    return { file, id };
  });
}

export async function* exportImage(run) {
  const { site, scratch } = run;
  const writing = async (timed, input, write) => {
    const file = scratch.path("archive");
    return { ...(await timed([input], () => write(file))), bytes: statSync(file).size };
  };
  const { repository, id } = await site.saved("varve");
  const samples = await race(run, run.runs, {
    async varve(timed) {
      await repository.stop();
      return writing(timed, repository.path, (file) => repository.call("export", { id, file }));
    },
    tar: (timed) => writing(timed, site.tree, (file) => tar(site.tree, file)),
  });
  yield compare("export, against tar | zstd -1 -T2", samples, "seconds", [{ against: ["tar"], atMost: 1 / 2 }]);
  yield compare("size of the export", samples, "bytes", [{ against: ["tar"], atMost: 1 }]);
  yield peakMemory("export", samples.varve);
}

export async function* exportZip(run) {
  const { site, scratch } = run;
  const { repository, id } = await site.saved("varve");
  let last;
  const samples = await race(run, run.runs, {
    async varve(timed) {
      await repository.stop();
      last = scratch.path("archive.zip");
      const sample = await timed([repository.path], () =>
        repository.call("export", { id, file: last, format: "zip" }),
      );
      return { ...sample, bytes: statSync(last).size };
    },
    async bsdtar(timed) {
      const file = scratch.path("archive.zip");
      const script = 'LC_ALL=C.UTF-8 bsdtar -a -cf "$2" -C "$1" . && sync "$2"';
      return { ...(await timed([site.tree], () => shell(script, [site.tree, file]))), bytes: statSync(file).size };
    },
  });
  const receiver = new Varve(scratch.path("varve"));
  const { snapshots } = await receiver.call("import", { file: last });
  const to = scratch.path("fork");
  await receiver.fork(snapshots[0].id, to);
  // A zip keeps times to the second.
  const inZip = ([path, entry]) => [
    path,
    { ...entry, mtime: entry.mtime && entry.mtime - (entry.mtime % 10n ** 9n) },
  ];
  verify("varve", to, new Map([...site.survey()].map(inZip)));
  yield compare("zip export, against bsdtar", samples, "seconds", [{ against: ["bsdtar"], atMost: 1 }]);
  yield compare("size of the zip", samples, "bytes", [{ against: ["bsdtar"], atMost: 1.05 }]);
  yield peakMemory("zip export", samples.varve);
}

export async function* importImage(run) {
  const { site, scratch } = run;
  const { file, id } = await imageOf(site);
  const expected = site.survey();
  let receiver;
  const samples = await race(run, run.runs, {
    async varve(timed) {
      await receiver?.stop();
      receiver = new Varve(scratch.path("varve"));
      return timed([file], () => receiver.call("import", { file }));
    },
    ...each(["tar"], forking(run, expected)),
  });
  const to = scratch.path("fork");
  await receiver.fork(id, to);
  verify("varve", to, expected);
  yield compare("import, against unpacking the archive", samples, "seconds", [{ against: ["tar"], below: 1 }]);
  yield peakMemory("import", samples.varve);
}

export async function* cat({ site, scratch }) {
  const { file, id } = await imageOf(site);
  const expected = site.survey();
  const reader = new Varve(scratch.path("varve"));
  const samples = [];
  for (const path of pickFiles(expected)) {
    samples.push(await reader.call("cat", { file, id, path }));
    verifyRead(samples.at(-1), path, expected);
  }
  const title = "bytes read to open an image and get one small file";
  yield compare(title, { varve: samples }, "readBytes", [{ below: 2 * MiB }]);
}

export async function* thin({ site, scratch }) {
  const base = await imageOf(site);
  const edited = site.edit();
  const { repository, id } = await site.saved("varve");
  const file = scratch.path("image");
  await repository.call("export", { id, file, since: base.id });

  const receiver = new Varve(scratch.path("varve"));
  await receiver.call("import", { file: base.file });
  await receiver.call("import", { file });
  const expected = site.survey();
  for (const path of edited) verifyRead(await receiver.call("read", { id, path }), path, expected);
  const samples = { varve: [{ bytes: statSync(file).size }] };
  yield compare("thin image after 10 small edits", samples, "bytes", [{ below: 256 * KiB }]);
}
