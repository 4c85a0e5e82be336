/** An apply of ten files, against a revert of as many. */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { listing, race } from "../race.js";
import { compare } from "../results.js";
import { editFiles, verify } from "../trees.js";

const REPEATS = 3;

/** Runs in varve's process. Of a corpus's ten files, one may be binary, or too short for two edits to lie apart. */
export async function applyTo(store, { id }) {
  return (await store.workspaces.get("main")).apply(id, { onConflict: "theirs" });
}

export async function* apply(run) {
  const { site } = run;
  const { tree, edited } = site;
  const expected = site.survey();
  const { repository, id } = await site.saved("varve");
  editFiles(tree, edited, "theirs");
  const theirs = await repository.snapshot();
  await repository.revert(id);
  const inputs = [listing(tree), repository.path];
  const rewrite = (change) => {
    for (const path of edited) writeFileSync(join(tree, path), change(readFileSync(join(tree, path))));
  };

  const applying = (prepare) => async (timed) => {
    prepare?.();
    const input = { module: import.meta.url, name: "applyTo", id: theirs.id };
    const sample = await timed(inputs, () => repository.call("from", input));
    for (const path of edited)
      if (!readFileSync(join(tree, path), "latin1").endsWith("// edit theirs\n"))
        throw new Error(`varve did not apply ${path}.`);
    await repository.revert(id);
    return sample;
  };
  const { clean, merging, revert } = await race(run, run.runs * REPEATS, {
    clean: applying(),
    merging: applying(() => rewrite((bytes) => Buffer.concat([Buffer.from("// ours\n"), bytes]))),
    async revert(timed) {
      editFiles(tree, edited);
      return timed(inputs, () => repository.revert(id));
    },
  });
  verify("varve", tree, expected);
  const target = [{ against: ["revert"], atMost: 1.5 }];
  yield compare("apply of 10 files", { varve: clean, revert }, "seconds", target);
  yield compare("apply of 10 files that both sides edited", { varve: merging, revert }, "seconds", target);
}
