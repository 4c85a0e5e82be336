import * as check from "../api/check.js";

export const GC_OPTIONS = { ...check.LONG_CALL, dryRun: check.flag, thorough: check.flag, cacheBytes: check.size };
