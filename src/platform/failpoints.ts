/**
 * Named points at which a test can pause, kill or fail a call. Each comes just before the step that it names. A
 * store that was opened with `openStore` has no handler.
 */
export type Failpoint =
  | "snapshot:commit"
  | "create:register"
  | "create:prepare"
  | "create:commit"
  | "create:finish"
  | "restore:journal"
  | "restore:finish"
  | "overlay:switch"
  | "destroy:journal"
  | "destroy:delete"
  | "destroy:forget"
  | "remove:commit"
  | "gc:mark-obsolete"
  | "gc:wait-for-writers"
  | "gc:replace-packs"
  | "gc:delete-packs";

export type FailpointHandler = (name: Failpoint) => unknown;
