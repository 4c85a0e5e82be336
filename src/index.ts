export type * from "./api/common.js";
export type * from "./api/files.js";
export type * from "./api/snapshots.js";
export type * from "./api/store.js";
export type * from "./api/workspaces.js";
export { AGENT_EXCLUDES } from "./capture/excludes.js";
export { parseAge, parseSize } from "./encoding/units.js";
export { type ErrorCode, type ErrorDetails, VarveError } from "./errors.js";
export { openStore } from "./store.js";
