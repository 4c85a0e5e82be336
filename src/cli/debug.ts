/** With $VARVE_DEBUG, prints each operation of the library as it ends. */
import { subscribe } from "node:diagnostics_channel";
import { writeSync } from "node:fs";
import { quoted } from "../display/text.js";
import { OPERATION_CHANNEL, type OperationEvent } from "../index.js";

export function printOperationsIfAsked(): void {
  if (["", "0"].includes(process.env.VARVE_DEBUG ?? "")) return;
  subscribe(OPERATION_CHANNEL, (message) => {
    const { operation, workspace, durationMs, bytes, outcome, code } = message as OperationEvent;
    const where = workspace ? ` workspace=${quoted(workspace.name)}` : "";
    try {
      writeSync(2, `varve: ${operation}${where} ms=${durationMs.toFixed(1)} bytes=${bytes} ${code ?? outcome}\n`);
    } catch {
      // A closed or full pipe must not fail the command.
    }
  });
}
