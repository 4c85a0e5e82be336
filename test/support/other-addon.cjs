// Preloaded, it makes every thread load $VARVE_TEST_ADDON in place of the addon in dist/.
const { join } = require("node:path");

const DIST = join(__dirname, "../../dist/");
const replaced = (path) => (path.startsWith(DIST) ? process.env.VARVE_TEST_ADDON : path);
const { dlopen } = process;
process.dlopen = (module, path, ...flags) => {
  dlopen(module, replaced(path), ...flags);
  // SQLite loads the addon too, as an extension.
  const database = module.exports.Database?.prototype;
  const { loadExtension } = database ?? {};
  if (!loadExtension) return;
  database.loadExtension = function (extension, ...rest) {
    return loadExtension.call(this, replaced(extension), ...rest);
  };
};
