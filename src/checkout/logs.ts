/** A swap has moved logs out that are still being written. This brings their inodes back, so that later lines arrive. */
import { ftruncateSync } from "node:fs";
import { Copies } from "../capture/in-use/copies.js";
import { WriterSearch } from "../capture/in-use/writers.js";
import { metadataOf } from "../capture/metadata.js";
import { Opener } from "../capture/opener.js";
import { Cursor, type Place, unlessGone } from "../capture/place.js";
import { nameOf, type Path, parentOf, ROOT, toText } from "../encoding/paths.js";
import { failure } from "../errors.js";
import { type Directory, type File, using } from "../platform/files.js";
import { Hold } from "../platform/hold.js";
import { helperTask } from "../storage/context.js";
import { Copier } from "./file-bytes.js";
import { attempt, setMetadata } from "./metadata.js";
import { makeDirectories, move, type Spot } from "./rename.js";

interface LogsInput {
  workspace: Place;
  /** Where the logs are. Copies take their places, unless nobody wants those. */
  discarded: Place;
  keepsCopies: boolean;
  /** An empty directory beside it. */
  spare: Place;
  paths: Path[];
  /** False if the host holds the writers itself. */
  holds: boolean;
}

/** Gives a log the content and metadata of what has taken its path, or no content. True if there was such a file. */
function refill(log: Spot, [parent, name]: Spot): boolean {
  return using(log[0].openFile(log[1], "write"), (to) => {
    ftruncateSync(to.descriptor, 0);
    if (parent.statOf(name)?.type !== "file") return false;
    using(parent.openFile(name, "read"), (from) => {
      const stat = from.stat();
      new Copier().copy(from, to, stat.size, new Int32Array(new SharedArrayBuffer(4)));
      setMetadata(to, metadataOf(from, stat), { isNew: false, keepTime: false });
    });
    return true;
  });
}

class LogRewriter {
  readonly #input: LogsInput;
  readonly #discarded: Opener;
  readonly #workspace: Directory;
  readonly #spare: Directory;
  readonly #copies: Copies;
  readonly #writers: WriterSearch;

  constructor(input: LogsInput, discarded: Opener, workspace: Directory, spare: Directory) {
    this.#input = input;
    this.#discarded = discarded;
    this.#workspace = workspace;
    this.#spare = spare;
    this.#copies = new Copies(spare);
    this.#writers = new WriterSearch(input.discarded.path, (path) => discarded.statAt(path));
    this.#writers.search(input.paths);
  }

  /** True if the path is now as the target has it. */
  bringBack(path: Path): boolean {
    const log = this.#discarded.open(parentOf(path), nameOf(path));
    if (typeof log === "string") return true;
    return using(log, () => {
      // The target may have a file where the log's directory was, or a directory in its place.
      const parent = unlessGone(() => makeDirectories(this.#workspace, parentOf(path), 0o777));
      if (!parent) return true;
      return using(
        parent,
        () => parent.statOf(nameOf(path))?.type === "directory" || this.#move(path, log, parent),
      );
    });
  }

  #move(path: Path, log: File, parent: Directory): boolean {
    const { holds, keepsCopies } = this.#input;
    const [old, home]: [Spot, Spot] = [
      [this.#discarded.cursor.at(parentOf(path)), nameOf(path)],
      [parent, nameOf(path)],
    ];
    const writers = this.#writers.of(path);
    // Without O_APPEND, the next line would follow a hole. Another name for it may lie outside the workspace.
    const mayCut =
      log.stat().links === 1 &&
      writers.every(({ files }) => files.get(path)?.every(({ access }) => access === "append"));
    const metadata = metadataOf(log, log.stat());
    if (keepsCopies) this.#copies.update(path, log, log.stat());
    const hold = new Hold();
    let isRestored = false;
    try {
      if (mayCut && holds && keepsCopies) hold.add(writers.map(({ pid }) => pid));
      if (mayCut && (!holds || !keepsCopies || writers.every(({ pid }) => hold.has(pid)))) {
        if (keepsCopies) this.#copies.update(path, log, log.stat());
        attempt(() => (isRestored = refill(old, home)));
      }
    } finally {
      hold.release();
    }
    if (parent.statOf(nameOf(path)))
      move(home, [this.#spare, `replaced-${this.#input.paths.indexOf(path)}` as Path]);
    move(old, home);
    const copy = this.#copies.of(path);
    if (!copy) return isRestored;
    using(this.#spare.openInode(copy.name), (inode) =>
      setMetadata(inode, metadata, { isNew: false, keepTime: false }),
    );
    move([this.#spare, copy.name], old);
    return isRestored;
  }
}

/** Returns the logs that differ from the target still: emptied where it has none, or left as they were. */
export const rewriteLogs = helperTask("rewriteLogs", (context, input: LogsInput): Path[] =>
  using(new Opener(context, { place: input.discarded, mapped: [] }), (discarded) =>
    using(new Cursor(context, input.workspace), (workspace) =>
      using(new Cursor(context, input.spare), (spare) => {
        const rewriter = new LogRewriter(input, discarded, workspace.root, spare.at(ROOT));
        return input.paths.filter((path) => {
          try {
            return !rewriter.bringBack(path);
          } catch (error) {
            throw failure(error, "keep the log", toText(path));
          }
        });
      }),
    ),
  ),
);
