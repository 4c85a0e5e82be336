import type { LongCall } from "../api/common.js";
import { layerOf, type Source, scanSettings } from "../capture/capture.js";
import { linkMarkers } from "../capture/hard-links.js";
import type { Place } from "../capture/place.js";
import { scan } from "../capture/scan.js";
import { join, nameOf, type Path, ROOT } from "../encoding/paths.js";
import { directoryEntry, EMPTY_CONTENT, EMPTY_TREE, fileEntry, PLAIN_DIRECTORY } from "../layers/entry.js";
import { Layer } from "../layers/layer.js";
import type { Storage } from "../storage/storage.js";
import { stage } from "./stage.js";
import type { Item, StageOutput } from "./stage-tasks.js";

function* itemsOf(root: Layer, markers: ReadonlyMap<Path, Path>): Generator<Item> {
  const directories: [Path, Layer][] = [[ROOT, root]];
  for (let next = directories.pop(); next; next = directories.pop()) {
    const [at, { metadata, edits }] = next;
    yield { path: at, at, entry: directoryEntry(nameOf(at), metadata ?? PLAIN_DIRECTORY, EMPTY_TREE) };
    for (const [name, edit] of edits) {
      const path = join(at, name);
      if (edit instanceof Layer) directories.push([path, edit]);
      else if (edit) yield { path, at: path, entry: { ...edit, link: markers.get(path) ?? ROOT } };
    }
  }
}

/** Copies a directory as it is into `staging`. Nothing passes through the store, so excluded secrets stay out of it. */
export async function copyDirectory(
  storage: Storage,
  source: Source,
  staging: Place,
  call: LongCall,
): Promise<StageOutput> {
  const settings = { ...scanSettings(storage, source, false), hasShortfalls: false };
  const findings = await scan(storage, settings, EMPTY_TREE, call);
  const layer = await layerOf(storage, findings);
  let bytes = 0;
  // A file's job reads its metadata along with its bytes.
  await storage.context.pace.each(findings.unread, ({ path, size }) => {
    layer.set(path, fileEntry(nameOf(path), PLAIN_DIRECTORY, { ...EMPTY_CONTENT, size }));
    bytes += size;
  });
  const cancel = new SharedArrayBuffer(4);
  const onAbort = (): number => Atomics.store(new Int32Array(cancel), 0, 1);
  call.signal?.addEventListener("abort", onAbort);
  try {
    const site = {
      staging,
      policy: { trusted: true, touch: false },
      source: { place: source.place, key: source.key, stamp: settings.stamp, cancel },
    };
    const entries = findings.unread.length + findings.directories.length + findings.edits.length;
    return await stage(
      storage,
      { site, items: itemsOf(layer, linkMarkers(findings.linked)), entries, bytes, fingerprint: "" },
      call,
    );
  } finally {
    call.signal?.removeEventListener("abort", onAbort);
  }
}
