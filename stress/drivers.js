import { join } from "node:path";
import { openStore } from "varve";

/** The drivers that work here. It says so if one does not. */
export async function usableDrivers(scratch, log) {
  const store = await openStore(join(scratch, "probe"));
  try {
    await store.workspaces.destroy((await store.workspaces.create({ driver: "overlay" })).id);
    return ["directory", "overlay"];
  } catch (error) {
    if (error.code !== "UNSUPPORTED") throw error;
    log(`The overlay driver is left out: ${error.message}`);
    return ["directory"];
  } finally {
    await store.close();
  }
}
