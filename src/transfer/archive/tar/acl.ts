/** Converts POSIX ACLs from the text that bsdtar and `tar --acls` write to the xattrs that Linux stores. */
import type { ByteString } from "../../../layers/encoding/bytes.js";

/** Linux's ACL tags, in stored order. The keys with a colon are for a named user or group. */
const TAGS: Record<string, number> = { user: 1, "user:": 2, group: 4, "group:": 8, mask: 16, other: 32 };
const VERSION = 2;
const NO_ID = 0xffffffff;
const RULE = /^(user|group|mask|other):([^:]*):([r-][w-][x-])(?::(\d+))?$/;

interface Acl {
  xattr: ByteString;
  /** The mask, which the mode's group bits show. An ACL without a mask is equivalent to a plain mode. */
  mask: number | undefined;
}

/**
 * Returns undefined if the ACL is malformed, or has a user or group without a numeric id, since a name alone means
 * nothing on another host.
 */
export function parseAcl(text: string): Acl | undefined {
  const rules: { tag: number; bits: number; id: number }[] = [];
  // GNU tar keeps the comment that follows a rule which the mask narrows.
  for (const line of text
    .replace(/\t{1,8}#.*/g, "")
    .split(/[,\n]/)
    .filter(Boolean)) {
    const [, kind, who, permissions = "", number = who] = RULE.exec(line) ?? [];
    const tag = TAGS[who ? `${kind}:` : `${kind}`];
    const id = who ? Number(/^\d+$/.exec(number ?? "")?.[0]) : NO_ID;
    if (tag === undefined || !(id <= NO_ID)) return undefined;
    rules.push({ tag, id, bits: Number.parseInt(permissions.replace(/\w/g, "1").replaceAll("-", "0"), 2) });
  }
  rules.sort((a, b) => a.tag - b.tag || a.id - b.id);
  const bytes = Buffer.alloc(4 + 8 * rules.length);
  let at = bytes.writeUInt32LE(VERSION);
  for (const { tag, bits, id } of rules) at = bytes.writeUInt32LE(id, bytes.writeUInt32LE(tag | (bits << 16), at));
  return { xattr: bytes.toString("latin1") as ByteString, mask: rules.find(({ tag }) => tag === TAGS.mask)?.bits };
}
