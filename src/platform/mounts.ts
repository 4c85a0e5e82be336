import { readFile } from "node:fs/promises";
import { unlessMissing } from "./disk.js";

/** Whether anything is mounted below a directory. False where the system has no table to ask. */
export async function hasMountsBelow(path: string): Promise<boolean> {
  const table = (await unlessMissing(readFile("/proc/self/mountinfo", "utf8"))) ?? "";
  // The fifth field is the mount point, with blanks and backslashes in octal. See proc_pid_mountinfo(5).
  const decode = (field: string): string =>
    field.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
  return table.split("\n").some((line) => decode(line.split(" ")[4] ?? "").startsWith(`${path}/`));
}
