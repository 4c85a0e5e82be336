import type { LongCall } from "../../api/common.js";
import { throwIfAborted } from "../../errors.js";
import { ROOT } from "../../layers/encoding/paths.js";
import { directoryEntry, PLAIN_DIRECTORY, type Tree } from "../../layers/entry.js";
import { meter } from "../../platform/progress.js";
import type { Storage } from "../../store/storage.js";
import { identifyIn } from "../capture/hard-links.js";
import type { NestedIgnoreFiles } from "../ignore/nested.js";
import type { Findings, ScanSettings } from "./findings.js";
import { Scanner } from "./scanner.js";
import type { PathSubset } from "./subset.js";

/** Finds how a directory differs from a stored tree, without reading any file. */
export async function scan(
  storage: Storage,
  settings: ScanSettings,
  base: Tree,
  { subset, nested }: { subset?: PathSubset; nested?: NestedIgnoreFiles },
  call: LongCall,
): Promise<Findings> {
  const advance = meter(call, "scan", "entries");
  const scanner = new Scanner(storage, settings);
  const { directories, findings, waiting } = scanner;
  try {
    scanner.add({
      path: ROOT,
      depth: 0,
      base: directoryEntry(ROOT, PLAIN_DIRECTORY, base),
      replaces: false,
      subset,
    });
    while (!directories.isDone) {
      throwIfAborted(call.signal);
      const { entries, reports } = await directories.next();
      for (const report of reports) await scanner.handleReport(report);
      advance(entries);
      if (nested && directories.isDone && waiting.length > 0)
        await scanner.resume(await nested.add(waiting.map(({ path }) => path)));
    }
  } finally {
    directories.close();
  }
  throwIfAborted(call.signal);
  if (settings.inodes && findings.linked.length > 0)
    await identifyIn(storage.context, settings.inodes, findings.linked);
  return findings;
}
