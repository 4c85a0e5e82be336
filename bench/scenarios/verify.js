/** Checking every stored byte. */
import { each, race } from "../race.js";
import { compare, peakMemory } from "../results.js";

export async function* verifyAll(run) {
  const samples = await race(
    run,
    run.runs,
    each(["varve", "restic"], async (tool, timed) => {
      const { repository } = await run.site.saved(tool);
      // So that varve, too, starts with no thread running and nothing cached.
      await repository.stop?.();
      const sample = await timed([repository.path], () => repository.check());
      if (sample.problems?.length > 0) throw new Error(`verify found that ${sample.problems[0].message}.`);
      return sample;
    }),
  );
  yield compare("full verify, against restic check --read-data", samples, "seconds", [
    { against: ["restic"], below: 1 },
  ]);
  yield peakMemory("full verify", samples.varve);
}
