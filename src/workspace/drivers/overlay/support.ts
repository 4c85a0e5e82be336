/** Checks whether, and with which privileges, this process can use overlayfs. */
import { readFileSync } from "node:fs";
import { type ErrorReason, VarveError } from "../../../errors.js";
import type { Mounting } from "../../../store/catalog/workspaces.js";

const CAP_SYS_ADMIN = 1n << 21n;

export type XattrNamespace = Mounting["marks"];

export function unsupported(reason: ErrorReason, why: string, cause?: unknown): VarveError {
  const message = `The overlay driver cannot work here: ${why}. The "directory" driver works anywhere.`;
  return new VarveError("UNSUPPORTED", message, { reason, driver: "overlay" }, { cause });
}

export function notPermitted(cause?: unknown): VarveError {
  const why =
    "this process may not mount. Run it as root, or in a user and mount namespace (unshare -Urm, which Ubuntu 24.04 allows only with an AppArmor profile)";
  return unsupported("not-permitted", why, cause);
}

const DEFAULT_REDIRECT_MAX = 256;

function redirectMax(): number {
  try {
    return Number(readFileSync("/sys/module/overlay/parameters/redirect_max", "latin1"));
  } catch {
    return DEFAULT_REDIRECT_MAX;
  }
}

/** To move a lower directory, the kernel records its path after a slash, and refuses if that is too long. */
export function canRedirect(pathBytes: number): boolean {
  return pathBytes < redirectMax();
}

let owners: string | undefined;

/**
 * Returns this process's uid and gid maps; a layer built under other maps may lack some owners. The result is
 * cached, since a process with threads cannot change its user namespace.
 */
export function ownerMap(): string {
  owners ??= ["uid", "gid"]
    .map((id) => readFileSync(`/proc/self/${id}_map`, "latin1").trim().replace(/ +/g, " "))
    .join();
  return owners;
}

/** Returns the xattr namespace for this process's overlay mounts. Throws if it may not mount. */
export function usableNamespace(): XattrNamespace {
  if (process.platform !== "linux") throw unsupported("platform", "it needs Linux");
  const [, capabilities = "0"] = /^CapEff:\s*(\w+)/m.exec(readFileSync("/proc/self/status", "latin1")) ?? [];
  if (!(BigInt(`0x${capabilities}`) & CAP_SYS_ADMIN)) throw notPermitted();
  return ownerMap().startsWith("0 0 4294967295,") ? "trusted.overlay." : "user.overlay.";
}

/** A mount with another xattr namespace would ignore the upper directory's xattrs, and show deleted files again. */
export function checkNamespace(marks: XattrNamespace): void {
  if (usableNamespace() === marks) return;
  const where = marks === "user.overlay." ? "in a user namespace" : "as root";
  throw unsupported("other-privileges", `the workspace was made ${where}, and can only be mounted that way`);
}
