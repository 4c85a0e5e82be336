/**
 * Rewrites staged files that refer to the directory where they were created, so that they refer to their
 * destination.
 */

import { ftruncateSync } from "node:fs";
import { failure } from "../../errors.js";
import { type ByteString, fromByteString, toByteString } from "../../layers/encoding/bytes.js";
import { fromText, type Name, nameOf, type Path, parentOf, toText } from "../../layers/encoding/paths.js";
import { readFully, writeFully } from "../../platform/disk.js";
import { type Directory, type Stat, using, usingAsync } from "../../platform/files.js";
import type { Context } from "../../store/context.js";
import { Cursor, type DirectoryHandle, unlessGone } from "../directory.js";
import { metadataOf } from "../read-metadata.js";
import { MAX_BYTES, rewriteFor } from "../relocate/kinds.js";
import { type ReferenceRoots, RootFinder } from "../relocate/references.js";
import { setMetadata } from "../set-metadata.js";

export interface Relocate {
  /**
   * Each file's path in the workspace and in the staging directory, and the directory that it is known to refer to.
   */
  files: [path: Path, at: Path, root: string | undefined][];
  /** For a copy, the source directory, which any of the files may refer to. */
  source?: string;
  to: string;
}

/** For a tree whose staged paths equal its final paths. */
export function relocating(roots: ReferenceRoots, to: string): Relocate {
  return { files: [...roots].map(([path, root]) => [path, path, root]), to };
}

function edit(parent: Directory, name: Name, stat: Stat, change: (text: string) => string): void {
  const metadata = using(parent.openInode(name), (inode) => metadataOf(inode, stat));
  if (stat.type === "symlink") {
    const target = change(parent.readLink(name)) as ByteString;
    if (target === parent.readLink(name)) return;
    parent.remove(name, false);
    parent.createSymlink(name, target);
  } else {
    using(parent.openInode(name), (inode) => (stat.mode & 0o600) !== 0o600 && inode.chmod(stat.mode | 0o600));
    using(parent.openFile(name, "update"), ({ descriptor }) => {
      const bytes = new Uint8Array(stat.size);
      const text = toByteString(bytes.subarray(0, readFully(descriptor, bytes, 0)));
      const changed = change(text) as ByteString;
      if (changed === text) return;
      writeFully(descriptor, fromByteString(changed), 0);
      ftruncateSync(descriptor, changed.length);
    });
  }
  using(parent.openInode(name), (inode) => setMetadata(inode, metadata, { isNew: false, keepTime: false }));
}

export function relocateFiles(
  { timeSlice }: Context,
  staging: DirectoryHandle,
  { files, source, to }: Relocate,
): Promise<void> {
  const [destination, finder] = [fromText(to), source === undefined ? undefined : new RootFinder(source)];
  return usingAsync(new Cursor(staging), (cursor) =>
    timeSlice.eachSlow(files, ([path, at, known]) => {
      try {
        const stat = unlessGone(() => cursor.at(parentOf(at)).statOf(nameOf(at)));
        const rewrite =
          stat && stat.size <= MAX_BYTES && (finder || known !== destination) && rewriteFor(path, stat.type);
        if (!stat || !rewrite) return;
        edit(cursor.at(parentOf(at)), nameOf(at), stat, (text) => {
          const root = finder?.find(text, rewrite) ?? known;
          return root === undefined ? text : rewrite(text, root, destination);
        });
      } catch (error) {
        throw failure(error, "relocate", toText(path));
      }
    }),
  );
}
