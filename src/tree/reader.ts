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
import { publishCalls } from "../platform/diagnostics.js";
import type { Gate } from "../platform/gate.js";
import { TimeSlice } from "../platform/time-slice.js";
import type { SnapshotRecord } from "../store/catalog/snapshots.js";
import { asChanges, asPatch, byteStream, compareSnapshots } from "./comparison.js";
import {
  CHANGES_OPTIONS,
  type Finder,
  type HeldSnapshot,
  LOG_OPTIONS,
  listSnapshots,
  PATCH_OPTIONS,
  provenance,
  type SnapshotGraph,
  snapshotOf,
  treeRows,
} from "./graph.js";
import { history } from "./history.js";
import { PathSelection } from "./selection.js";

const MAX_READ_FILE_BYTES = Math.min(constants.MAX_LENGTH, 2 ** 31);

/** Yields to the event loop between blocks, because the blocks of a hole need no I/O and would never yield. */
async function* withTimeSlices(blocks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  const timeSlice = new TimeSlice();
  for await (const block of blocks) {
    yield block;
    if (timeSlice.isOver) await timeSlice.yieldIfOver();
  }
}

class SavedFiles implements FileTree {
  static {
    publishCalls("view", SavedFiles.prototype);
  }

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
      for await (const block of withTimeSlices(blocks)) {
        bytes.set(block, filled);
        filled += block.length;
      }
      return bytes;
    });
  }

  createReadStream(path: string, range?: ByteRange): Readable {
    const reader = this.#reader;
    async function* blocks(): AsyncGenerator<Uint8Array> {
      yield* withTimeSlices((await reader.open(path, range)).blocks);
    }
    return byteStream(this.#gate, blocks());
  }
}

class SnapshotView extends SavedFiles implements View {
  readonly snapshot: string;
  readonly state: FileTree;
  readonly close: () => Promise<void>;

  constructor({ objects }: SnapshotGraph, { row, roots, release }: HeldSnapshot, outer: Gate) {
    const gate = outer.inner("view");
    super(new TreeReader(objects, roots.files), gate);
    this.snapshot = (row as SnapshotRecord).id;
    this.state = new SavedFiles(new TreeReader(objects, roots.state), gate);
    this.close = () => gate.close(release);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/** The read-only methods of `snapshots`, for any snapshot graph. */
export class GraphReader implements SnapshotReader {
  readonly #graph: SnapshotGraph;
  readonly #gate: Gate;

  constructor(graph: SnapshotGraph, gate: Gate) {
    this.#graph = graph;
    this.#gate = gate;
  }

  get(ref: Ref): Promise<Snapshot> {
    return this.#gate.call(() => snapshotOf(this.#graph, this.#graph.find(ref)));
  }

  list(filter: SnapshotFilter = {}): Promise<Snapshot[]> {
    return this.#gate.call(() => listSnapshots(this.#graph, filter));
  }

  tree(filter?: never): Promise<TreeNode[]> {
    return this.#gate.call(() => {
      check.noOptions(filter);
      return treeRows(this.#graph);
    });
  }

  async *#changes(sides: [Finder, Finder], options: ChangesOptions): AsyncGenerator<Change> {
    check.options(options, CHANGES_OPTIONS);
    yield* compareSnapshots(this.#graph, sides, options, asChanges(options));
  }

  #finder(ref: Ref | null): Finder {
    return () => (ref === null ? undefined : this.#graph.find(ref));
  }

  layer(ref: Ref, options: ChangesOptions = {}): AsyncIterable<Change> {
    const graph = this.#graph;
    const find = (): SnapshotRecord => graph.find(ref);
    return this.#gate.iterate(this.#changes([() => graph.parentOf(find()), find], options));
  }

  diff(a: Ref | null, b: Ref | null, options: ChangesOptions = {}): AsyncIterable<Change> {
    return this.#gate.iterate(this.#changes([this.#finder(a), this.#finder(b)], options));
  }

  async *#patch(sides: [Finder, Finder], options: PatchOptions): AsyncGenerator<Uint8Array> {
    check.options(options, PATCH_OPTIONS);
    yield* compareSnapshots(this.#graph, sides, options, asPatch(options));
  }

  patch(a: Ref | null, b: Ref | null, options: PatchOptions = {}): Readable {
    return byteStream(this.#gate, this.#patch([this.#finder(a), this.#finder(b)], options));
  }

  log(ref: Ref, options: LogOptions = {}): Promise<Snapshot[]> {
    return this.#gate.call(() => {
      check.options(options, LOG_OPTIONS);
      const patterns = options.include || options.exclude ? new PathSelection(options) : undefined;
      const timeSlice = new TimeSlice();
      return history(this.#graph, () => this.#graph.find(ref), options, {
        patterns,
        pause: () => timeSlice.yieldIfOver(),
      });
    });
  }

  view(ref: Ref): Promise<View> {
    const graph = this.#graph;
    return this.#gate.call(
      () =>
        new SnapshotView(
          graph,
          graph.hold("view", () => graph.find(ref)),
          this.#gate,
        ),
    );
  }

  resolve(ref: Ref, path: string, options: { area?: Area } = {}): Promise<Resolution | undefined> {
    return this.#gate.call(() => {
      check.options(options, { area: check.area });
      return provenance(this.#graph, () => this.#graph.find(ref), options.area ?? "files", parsePath(path));
    });
  }
}
