import type { Command } from "commander";
import type { Problem } from "../../index.js";
import { define, imageOption } from "../define.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";
import { counted, escaped, shortId } from "../terminal/text.js";
import { located } from "../warnings.js";

function problemLine({ snapshot, area, path, message }: Problem): string {
  const affected = [snapshot && shortId(snapshot), path !== null && located({ path, area: area ?? "files" })];
  return [affected.filter(Boolean).join(" "), escaped(message)].filter(Boolean).join(": ");
}

async function verify(session: Session, { full }: { full?: boolean }): Promise<void> {
  const image = await session.image();
  const result = await (image?.verify(session.call) ?? (await session.store()).verify({ ...session.call, full }));
  const extent = image || full ? "Every byte was checked." : "File content was not read; --full checks that too.";
  session.out.result(result, [
    ...result.problems.map(problemLine),
    result.ok ? `No problems found. ${extent}` : style.red(`Found ${counted(result.problems.length, "problem")}.`),
  ]);
  if (!result.ok) process.exitCode = 1;
}

export function addVerify(program: Command, session: Session): void {
  define(program, "verify", "check the store or an image for damage\nIt exits with 1 if it finds any.", {
    "verify --full": "",
    "verify --image try-1.varve": "always reads every byte",
  })
    .option("--full", "read all file content too")
    .addOption(imageOption())
    .action((flags: { full?: boolean }) => verify(session, flags));
}
