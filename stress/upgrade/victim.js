/** The first use of an old store by this version, which migrates its catalog and mounts its overlays. */
import { openStore } from "varve";
import { CALLS } from "../calls.js";

const store = await openStore(process.argv[2], { threads: 0 });
await CALLS.recover(store);
await store.close();
