import { randomBytes } from "node:crypto";

/** 128 random bits, so that ids made on different hosts never collide. */
export function newId(): string {
  return randomBytes(16).toString("hex");
}

export function isId(value: unknown): value is string {
  return typeof value === "string" && /^[0-9a-f]{32}$/.test(value);
}
