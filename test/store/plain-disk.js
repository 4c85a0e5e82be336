import * as fs from "node:fs/promises";

/** A Disk that syncs nothing, and tells `record` of each step once it is over. A test may replace its methods. */
export function plainDisk(record = () => {}) {
  const step = async (name, path, work) => {
    const result = await work;
    record(name, path);
    return result;
  };
  return {
    async create(path) {
      await step("create", path, fs.writeFile(path, "", { flag: "wx", mode: 0o600 }));
      return {
        append: (parts) => step("append", path, fs.appendFile(path, Buffer.concat(parts))),
        sync: () => step("sync", path, fs.stat(path)),
        close: async () => {},
      };
    },
    createDirectory: (path) => step("createDirectory", path, fs.mkdir(path, { recursive: true })),
    syncDirectory: (path) => step("syncDirectory", path, fs.stat(path)),
    rename: (from, to) => step("rename", to, fs.rename(from, to)),
    remove: (path) => step("remove", path, fs.rm(path, { force: true })),
    commit(name, transaction) {
      record("commit", name);
      return transaction();
    },
  };
}
