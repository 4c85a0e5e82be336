/**
 * A record's token is half random, and half a hash of the random half and the name of the snapshot's workspace. A
 * listing can thus be filtered by a name that the remote does not store, and a push needs no extra request.
 */
import { createHash } from "node:crypto";
import { newId } from "../../platform/ids.js";

const HALF = 16;

function tokenOf(random: string, workspaceName: string): string {
  return (
    random +
    createHash("sha256")
      .update(random + workspaceName)
      .digest("hex")
      .slice(0, HALF)
  );
}

export function newToken(workspaceName: string | undefined): string {
  return workspaceName === undefined ? newId() : tokenOf(newId().slice(0, HALF), workspaceName);
}

export function isTokenFor(token: string, workspaceName: string): boolean {
  return token === tokenOf(token.slice(0, HALF), workspaceName);
}
