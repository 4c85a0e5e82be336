/** The bytes of the files that an apply merges. */

import type { OnConflict } from "../../api/apply.js";
import { failure } from "../../errors.js";
import { type DirectoryHandle, wasReplaced } from "../../files/directory.js";
import { readSmallFile } from "../../files/opener.js";
import { rewriteFor } from "../../files/relocate/kinds.js";
import type { ReferenceRoots } from "../../files/relocate/references.js";
import { readContent } from "../../layers/content.js";
import { lookup } from "../../layers/directory.js";
import { type ByteString, fromByteString, NO_BYTES, toByteString } from "../../layers/encoding/bytes.js";
import { fromText, type Path, toText } from "../../layers/encoding/paths.js";
import { type Content, type Entry, sameContent, type Tree } from "../../layers/entry.js";
import type { MergeFile } from "../../layers/merge/entries.js";
import { MAX_TEXT_BYTES, mergeLines, type Texts } from "../../layers/merge/lines.js";
import { task } from "../../store/context.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";

/** Within both limits, a merge takes less time than starting a worker. */
const INLINE_BYTES = 256 * 1024;
const INLINE_EDITS = 200;

export const mergeText = task("mergeText", (_context, texts: Texts) => mergeLines(texts));

export interface LiveFiles {
  handle: DirectoryHandle;
  /** The active snapshot's files, whose content is in the store. */
  saved: Tree;
  references: ReferenceRoots;
  /** Commits the draft, which makes all captured content readable. */
  commit(): Promise<void>;
}

export class FileTexts {
  /** Whether any content has been added to the draft. */
  hasWritten = false;
  readonly #storage: Storage;
  readonly #draft: Draft;
  readonly #live: LiveFiles;
  /**
   * The texts given to `put`, by hash. The store cannot return them before a commit, and a dry run never commits.
   */
  readonly #made = new Map<string, ByteString>();

  constructor(storage: Storage, draft: Draft, live: LiveFiles) {
    this.#storage = storage;
    this.#draft = draft;
    this.#live = live;
  }

  async put(text: ByteString): Promise<Content> {
    const content = await this.#draft.putFile(fromByteString(text));
    this.hasWritten = true;
    this.#made.set(content.hash, text);
    return content;
  }

  /** Reads a file that is in a snapshot or came from `put`. For a symlink, returns its target. */
  async stored(path: Path, entry: Entry): Promise<ByteString> {
    if (entry.type !== "file") return entry.type === "symlink" ? entry.target : NO_BYTES;
    const made = this.#made.get(entry.hash);
    if (made !== undefined) return made;
    let text = "";
    try {
      for await (const block of readContent(this.#draft, entry)) text += toByteString(block);
    } catch (error) {
      throw failure(error, "read", toText(path));
    }
    return text as ByteString;
  }

  /** Reads an entry of the live capture. An unsaved file is read from disk, so that a conflict stores nothing. */
  async live(path: Path, entry: Entry): Promise<ByteString> {
    const { handle, saved, references, commit } = this.#live;
    const old = await lookup(this.#draft, saved, path);
    if (entry.type !== "file" || (old && sameContent(old, entry))) return this.stored(path, entry);
    const bytes = readSmallFile(handle, path, MAX_TEXT_BYTES);
    const [text, root] = [bytes && toByteString(bytes), references.get(path)];
    const asSaved = text && root && rewriteFor(path, "file")?.(text, fromText(handle.path), root);
    for (const each of [asSaved, text] as (ByteString | undefined)[])
      if (each !== undefined && (await this.#draft.contentOf(fromByteString(each))).hash === entry.hash)
        return each;
    // The file has changed since it was captured.
    if (!this.#draft.session && text !== undefined) return (asSaved || text) as ByteString;
    if (!this.#draft.session) throw wasReplaced(toText(path));
    await commit();
    return this.stored(path, entry);
  }

  merger(onConflict: OnConflict, label: ByteString): MergeFile {
    return async (path, { base, ours, theirs }) => {
      const sizes = [base, ours, theirs].map((file) => file?.size ?? 0);
      if (Math.max(...sizes) > MAX_TEXT_BYTES) return { conflict: "too-large" };
      const texts = {
        base: base ? await this.stored(path, base) : NO_BYTES,
        theirs: await this.stored(path, theirs),
        ours: await this.live(path, ours),
        onConflict,
        label,
      };
      const isSmall = sizes.reduce((sum, size) => sum + size) <= INLINE_BYTES;
      let merged = isSmall ? await mergeLines({ ...texts, maxEdits: INLINE_EDITS }) : "too-large";
      if (merged === "too-large") merged = await this.#storage.pool.run(mergeText, texts, { heavy: true });
      if (typeof merged === "string") return { conflict: merged };
      this.hasWritten = true;
      const content = await this.#draft.putFile(fromByteString(merged.text));
      return { content, ...(merged.conflicts > 0 && { conflict: base ? "content" : "both-added" }) };
    };
  }
}
