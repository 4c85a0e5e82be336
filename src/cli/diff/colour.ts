/** Colours a patch for a terminal, and escapes file content so that it cannot send control sequences. */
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
      // Every line of a hunk starts with a sign, so file content cannot match either prefix.
      if (line.startsWith("diff ")) isHeader = true;
      else if (line.startsWith("@@")) isHeader = false;
      const text = bytesToText(Buffer.from(line, "latin1")).split("\t").map(escaped).join("\t");
      yield isHeader ? style.bold(text) : (PAINTERS[line.charAt(0)]?.(text) ?? text);
    }
  }
}
