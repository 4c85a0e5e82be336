// Preloaded, it makes every thread load $VARVE_TEST_ADDON in place of the addon in dist/.
const { join } = require("node:path");

const DIST = join(__dirname, "../../dist/");
const { dlopen } = process;
process.dlopen = (module, path, ...flags) =>
  dlopen(module, path.startsWith(DIST) ? process.env.VARVE_TEST_ADDON : path, ...flags);
