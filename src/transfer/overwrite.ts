/**
 * Without `force`, an export replaces only an empty file or an earlier export. A varve image is recognized by its
 * magic number. A tar or a zip could come from any program, so an export marks it with an xattr that stays valid
 * until the file changes.
 */

import { open, realpath, stat } from "node:fs/promises";
import { invalid, quote } from "../errors.js";
import { attempt } from "../files/set-metadata.js";
import type { ByteString } from "../layers/encoding/bytes.js";
import { unlessMissing } from "../platform/disk.js";
import type { File } from "../platform/files.js";
import { borrowFile } from "../platform/native-files.js";
import type { Context } from "../store/context.js";
import { isEncrypted } from "./encryption/header.js";
import { IMAGE_MAGIC, isImage } from "./image/container.js";

const EXPORT_XATTR = "user.varve.export" as ByteString;

function fingerprintOf(file: File): ByteString {
  const { size, mtime, mtimeNs } = file.stat();
  return `${size} ${mtime} ${mtimeNs}` as ByteString;
}

export function markAsExport(descriptor: number): void {
  const file = borrowFile(descriptor);
  attempt(() => file.setXattr(EXPORT_XATTR, fingerprintOf(file)));
}

async function isExport(path: string): Promise<boolean> {
  const handle = await open(path, "r");
  try {
    const { buffer } = await handle.read(Buffer.alloc(IMAGE_MAGIC.length), 0, IMAGE_MAGIC.length, 0);
    const file = borrowFile(handle.fd);
    return (
      isImage(buffer) || isEncrypted(buffer) || new Map(file.xattrs()).get(EXPORT_XATTR) === fingerprintOf(file)
    );
  } finally {
    await handle.close();
  }
}

export async function checkReplaceable(context: Context, path: string, force = false): Promise<void> {
  const existing = await unlessMissing(stat(path));
  if (!existing?.isFile() && !existing?.isBlockDevice()) return;
  const { root, workspaces } = context.layout;
  const real = await realpath(path);
  // Checked before the file is opened, because even reading the catalog would drop SQLite's locks on it.
  if (real.startsWith(`${root}/`) && !real.startsWith(`${workspaces}/`))
    throw invalid(`${quote(path)} is part of the store. Name a file outside it.`, { reason: "inside-store", path });
  if (force || (existing.isFile() && existing.size === 0) || (await isExport(path).catch(() => false))) return;
  const message = `${quote(path)} exists, and is not known to be an export. Name another file, or pass force: true to replace it.`;
  throw invalid(message, { reason: "not-an-export", path });
}
