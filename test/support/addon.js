import { createRequire } from "node:module";

/** The built addon, for tests of what it must do by itself. */
export const addon = createRequire(import.meta.url)("../../dist/varve.node");
