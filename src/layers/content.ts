/** A file's bytes: nothing, one chunk, or a paged list of extents. */

import { corrupt, type VarveError } from "../errors.js";
import type { ByteReader, ByteWriter } from "./encoding/bytes.js";
import { type Content, EMPTY_CONTENT } from "./entry.js";
import { readHash } from "./entry-codec.js";
import { type Hash, NO_HASH, type ObjectSink, type ObjectSource } from "./packs/object.js";
import { openPage, PageBuilder, type PageFormat, readItems } from "./pages.js";

/**
 * In a leaf page, an extent is a chunk, or a run of zeros if it has no hash. In a branch page, it is a child page
 * and the number of file bytes that the child covers.
 */
export interface Extent {
  length: number;
  hash: Hash;
}

function writeExtent(writer: ByteWriter, { length, hash }: Extent): void {
  writer.uint(length).sized(hash);
}

function readExtent(reader: ByteReader): Extent {
  const length = reader.uint();
  const hashBytes = reader.uint(32);
  if (length === 0 || hashBytes % 32 !== 0) throw corrupt("an extent is malformed");
  return { length, hash: hashBytes === 0 ? NO_HASH : readHash(reader) };
}

function spanOf(extents: readonly Extent[], hash: Hash): Extent {
  return { length: extents.reduce((sum, { length }) => sum + length, 0), hash };
}

const EXTENT_FORMAT: PageFormat<Extent, Extent> = {
  tag: "E",
  writeItem: writeExtent,
  writeRef: writeExtent,
  boundaryBits: ({ hash }) => (hash === NO_HASH ? 1 : hash.charCodeAt(0)),
  leafRef: spanOf,
  branchRef: spanOf,
};

interface ExtentPage {
  height: number;
  extents: Extent[];
}

/** Reads the page that `span` names, and checks that its extents add up to `span.length`. */
export async function readExtentPage(
  objects: ObjectSource,
  span: Extent,
  expectedHeight?: number,
): Promise<ExtentPage> {
  const { height, reader } = openPage(await objects.get(span.hash), EXTENT_FORMAT.tag, expectedHeight);
  const extents = readItems(reader, readExtent);
  if (spanOf(extents, span.hash).length !== span.length || (height > 0 && extents.some(({ hash }) => !hash))) {
    throw corrupt("a file's extents do not add up to its size");
  }
  return { height, extents };
}

/** The content of a file that is empty or a single chunk. Undefined if the file needs a list of extents. */
export function unlistedContent(extents: readonly Extent[]): Content | undefined {
  const [only, second] = extents;
  if (!only) return EMPTY_CONTENT;
  return second || only.hash === NO_HASH ? undefined : { size: only.length, hash: only.hash, listed: false };
}

/** Turns the extents of a file, as they arrive, into its content. */
export class ContentBuilder {
  readonly #pages: PageBuilder<Extent, Extent>;
  /** The last extent is buffered, because a run of zeros may continue, and a file of one chunk has no list. */
  #last: Extent | undefined;
  #listed = false;

  constructor(sink: ObjectSink) {
    this.#pages = new PageBuilder(EXTENT_FORMAT, sink);
  }

  async add(extents: readonly Extent[]): Promise<void> {
    const complete: Extent[] = [];
    for (const extent of extents) {
      if (this.#last?.hash === NO_HASH && extent.hash === NO_HASH) {
        this.#last = { length: this.#last.length + extent.length, hash: NO_HASH };
        continue;
      }
      if (this.#last) complete.push(this.#last);
      this.#last = extent;
    }
    this.#listed ||= complete.length > 0;
    await this.#pages.add(complete);
  }

  async finish(): Promise<Content> {
    const rest = this.#last ? [this.#last] : [];
    const unlisted = this.#listed ? undefined : unlistedContent(rest);
    if (unlisted) return unlisted;
    await this.#pages.add(rest);
    const { length, hash } = (await this.#pages.finish()) as Extent;
    return { size: length, hash, listed: true };
  }
}

/** The `length` bytes at `offset` in a file. They start `skip` bytes into `extent`. */
interface Piece {
  offset: number;
  length: number;
  extent: Extent;
  skip: number;
}

export function wrongLength(): VarveError {
  return corrupt("a chunk is not as long as its file says");
}

export async function readChunk(objects: ObjectSource, { length, hash }: Extent): Promise<Uint8Array> {
  const bytes = await objects.get(hash, length);
  if (bytes.length !== length) throw wrongLength();
  return bytes;
}

/** Locates the bytes from `start` up to `end`, reading only the pages that cover that range. */
export function piecesOf(
  objects: ObjectSource,
  content: Content,
  start = 0,
  end = content.size,
): AsyncGenerator<Piece> {
  // A height of -1 means that the extents are data, not pages. The top page's height is undefined until it is read.
  async function* read(
    extents: readonly Extent[],
    from: number,
    height: number | undefined,
  ): AsyncGenerator<Piece> {
    let next = from;
    for (const extent of extents) {
      const at = next;
      next += extent.length;
      const offset = Math.max(at, start);
      const length = Math.min(next, end) - offset;
      if (length <= 0) continue;
      if (height !== -1) {
        const page = await readExtentPage(objects, extent, height);
        yield* read(page.extents, at, page.height - 1);
      } else {
        yield { offset, length, extent, skip: offset - at };
      }
    }
  }
  return read([{ length: content.size, hash: content.hash }], 0, content.listed ? undefined : -1);
}

const ZERO_BLOCK = 1024 * 1024;

/** Reads the bytes from `start` up to `end`, including runs of zeros. The caller may keep and change the blocks. */
export async function* readContent(
  objects: ObjectSource,
  content: Content,
  start?: number,
  end?: number,
): AsyncGenerator<Uint8Array> {
  for await (const { length, extent, skip } of piecesOf(objects, content, start, end)) {
    if (extent.hash !== NO_HASH)
      yield new Uint8Array((await readChunk(objects, extent)).subarray(skip, skip + length));
    else for (let left = length; left > 0; left -= ZERO_BLOCK) yield new Uint8Array(Math.min(left, ZERO_BLOCK));
  }
}
