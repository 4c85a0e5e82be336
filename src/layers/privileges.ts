/** What an entry may grant on the host, and so is restored only from a trusted snapshot. */
import type { Entry, Metadata } from "./entry.js";

export const SETUID = 0o4000;
export const SETGID = 0o2000;

/** These namespaces hold file capabilities and other xattrs that the kernel acts on. */
function isPrivilegedXattr(name: string): boolean {
  return name.startsWith("security.") || name.startsWith("trusted.");
}

/** On a directory these bits grant nothing. */
function privilegedBits({ type, mode }: Entry): number {
  return type === "directory" ? 0 : mode & (SETUID | SETGID);
}

export function isDevice(entry: Entry | undefined): boolean {
  return entry?.type === "char-device" || entry?.type === "block-device";
}

export function isPrivileged(entry: Entry): boolean {
  return isDevice(entry) || privilegedBits(entry) !== 0 || entry.xattrs.some(([name]) => isPrivilegedXattr(name));
}

/** The metadata that is safe to apply from an untrusted snapshot. */
export function withoutPrivileges(entry: Entry): Metadata {
  const xattrs = entry.xattrs.filter(([name]) => !isPrivilegedXattr(name));
  return { ...entry, mode: entry.mode & ~privilegedBits(entry), xattrs };
}
