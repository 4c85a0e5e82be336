import { constants } from "node:buffer";
import type { Readable } from "node:stream";
import * as check from "../api/check.js";
import type { Area, Ref } from "../api/common.js";
import type {
  ByteRange,
  Change,
  ChangesOptions,
  EntryInfo,
  FileTree,
  PatchOptions,
  Resolution,
  View,
} from "../api/files.js";
import type { LogOptions, Snapshot, SnapshotFilter, SnapshotReader, TreeNode } from "../api/snapshots.js";
import { quote, VarveError } from "../errors.js";
import { parsePath } from "../layers/encoding/paths.js";
import { TreeReader } from "../layers/view.js";
import type { Gate } from "../platform/gate.js";
import { Pace } from "../platform/time-slice.js";
import type { SnapshotRecord } from "../store/catalog/snapshots.js";
import { asChanges, asPatch, byteStream, compareSnapshots } from "./comparison.js";
import {
  CHANGES_OPTIONS,
  type Finder,
  type Forest,
  type Held,
  LOG_OPTIONS,
  listSnapshots,
  PATCH_OPTIONS,
  provenance,
  snapshotOf,
  treeRows,
} from "./graph.js";
import { history } from "./history.js";
import { Selection } from "./selection.js";

const MAX_READ_FILE_BYTES = Math.min(constants.MAX_LENGTH, 2 ** 31);

/** The blocks of a hole come without any read, which is where the event loop otherwise gets its turns. */
async function* paced(blocks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const pace = new Pace();
  for await (const block of blocks) {
    yield block;
    if (pace.due) await pace.breathe();
  }
}

class SavedFiles implements FileTree {
  readonly #reader: TreeReader;
  readonly #gate: Gate;

  constructor(reader: TreeReader, gate: Gate) {
    this.#reader = reader;
    this.#gate = gate;
  }

  stat(path: string): Promise<EntryInfo> {
    return this.#gate.call(() => this.#reader.stat(path));
  }

  readdir(path?: string): Promise<EntryInfo[]> {
    return this.#gate.call(() => this.#reader.readdir(path));
  }

  walk(path?: string): AsyncIterable<EntryInfo> {
    return this.#gate.iterate(this.#reader.walk(path));
  }

  readFile(path: string, range?: ByteRange): Promise<Buffer> {
    return this.#gate.call(async () => {
      const { length, blocks } = await this.#reader.open(path, range);
      if (length > MAX_READ_FILE_BYTES) {
        const details = { limit: "read-file", max: MAX_READ_FILE_BYTES, path } as const;
        throw new VarveError(
          "LIMIT_EXCEEDED",
          `${quote(path)} is too large for one buffer. Use createReadStream.`,
          details,
        );
      }
      const bytes = Buffer.alloc(length);
      let filled = 0;
      for await (const block of paced(blocks)) {
        bytes.set(block, filled);
        filled += block.length;
      }
      return bytes;
    });
  }

  createReadStream(path: string, range?: ByteRange): Readable {
    const reader = this.#reader;
    async function* blocks(): AsyncGenerator<Uint8Array> {
      yield* paced((await reader.open(path, range)).blocks);
    }
    return byteStream(this.#gate, blocks());
  }
}

class SnapshotView extends SavedFiles implements View {
  readonly snapshot: string;
  readonly state: FileTree;
  readonly close: () => Promise<void>;

  constructor({ objects }: Forest, { row, roots, release }: Held, outer: Gate) {
    const gate = outer.inner("view");
    super(new TreeReader(objects, roots.files), gate);
    this.snapshot = (row as SnapshotRecord).id;
    this.state = new SavedFiles(new TreeReader(objects, roots.state), gate);
    this.close = () => gate.close(release);
  }
}

/** The reading half of `snapshots`, for a store or anything else that holds a forest. */
export class ForestReader implements SnapshotReader {
  readonly #forest: Forest;
  readonly #gate: Gate;

  constructor(forest: Forest, gate: Gate) {
    this.#forest = forest;
    this.#gate = gate;
  }

  get(ref: Ref): Promise<Snapshot> {
    return this.#gate.call(() => snapshotOf(this.#forest, this.#forest.find(ref)));
  }

  list(filter: SnapshotFilter = {}): Promise<Snapshot[]> {
    return this.#gate.call(() => listSnapshots(this.#forest, filter));
  }

  tree(filter?: never): Promise<TreeNode[]> {
    return this.#gate.call(() => {
      check.noOptions(filter);
      return treeRows(this.#forest);
    });
  }

  async *#changes(sides: [Finder, Finder], options: ChangesOptions): AsyncGenerator<Change> {
    check.options(options, CHANGES_OPTIONS);
    yield* compareSnapshots(this.#forest, sides, options, asChanges(options));
  }

  #finder(ref: Ref | null): Finder {
    return () => (ref === null ? undefined : this.#forest.find(ref));
  }

  layer(ref: Ref, options: ChangesOptions = {}): AsyncIterable<Change> {
    const forest = this.#forest;
    const find = (): SnapshotRecord => forest.find(ref);
    return this.#gate.iterate(this.#changes([() => forest.parentOf(find()), find], options));
  }

  diff(a: Ref | null, b: Ref | null, options: ChangesOptions = {}): AsyncIterable<Change> {
    return this.#gate.iterate(this.#changes([this.#finder(a), this.#finder(b)], options));
  }

  async *#patch(sides: [Finder, Finder], options: PatchOptions): AsyncGenerator<Uint8Array> {
    check.options(options, PATCH_OPTIONS);
    yield* compareSnapshots(this.#forest, sides, options, asPatch(options));
  }

  patch(a: Ref | null, b: Ref | null, options: PatchOptions = {}): Readable {
    return byteStream(this.#gate, this.#patch([this.#finder(a), this.#finder(b)], options));
  }

  log(ref: Ref, options: LogOptions = {}): Promise<Snapshot[]> {
    return this.#gate.call(() => {
      check.options(options, LOG_OPTIONS);
      const patterns = options.include || options.exclude ? new Selection(options) : undefined;
      const pace = new Pace();
      return history(this.#forest, () => this.#forest.find(ref), options, {
        patterns,
        pause: () => pace.breathe(),
      });
    });
  }

  view(ref: Ref): Promise<View> {
    const forest = this.#forest;
    return this.#gate.call(
      () =>
        new SnapshotView(
          forest,
          forest.hold("view", () => forest.find(ref)),
          this.#gate,
        ),
    );
  }

  resolve(ref: Ref, path: string, options: { area?: Area } = {}): Promise<Resolution | undefined> {
    return this.#gate.call(() => {
      check.options(options, { area: check.area });
      return provenance(this.#forest, () => this.#forest.find(ref), options.area ?? "files", parsePath(path));
    });
  }
}
