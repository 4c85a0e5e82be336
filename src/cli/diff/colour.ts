/** A patch for a terminal, which the files' content must not be able to drive. */
import { escaped } from "../../display/text.js";
import { bytesToText } from "../../index.js";
import { style } from "../terminal/style.js";

const PAINTERS: Record<string, (text: string) => string> = { "+": style.green, "-": style.red, "@": style.cyan };

export async function* readableLines(patch: AsyncIterable<Buffer>): AsyncGenerator<string> {
  let [rest, isHeader] = ["", true];
  for await (const block of patch) {
    const lines = (rest + block.toString("latin1")).split("\n");
    rest = lines.pop() as string;
    for (const line of lines) {
      // Every line of a hunk has a sign before it, so neither can be a file's content.
      if (line.startsWith("diff ")) isHeader = true;
      else if (line.startsWith("@@")) isHeader = false;
      const text = bytesToText(Buffer.from(line, "latin1")).split("\t").map(escaped).join("\t");
      yield isHeader ? style.bold(text) : (PAINTERS[line.charAt(0)]?.(text) ?? text);
    }
  }
}
