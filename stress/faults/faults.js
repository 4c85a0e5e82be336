/**
 * The kinds of fault. Each yields, for one step, the faults to try on it: `{ label, begin }`, where `begin` brings the
 * fault about and resolves to a function that ends it. That one resolves to false if the fault never struck.
 * `isHarmless` says that the call must succeed all the same, and `opens` that the store is opened under the fault too.
 */
import * as fs from "node:fs";
import { join, relative } from "node:path";
import koffi from "koffi";
import { Filler } from "./fill.js";
import { inject, listFaults } from "./inject.js";

const RLIMIT_NOFILE = 7;
const libc = koffi.load(null);
const [getrlimit, setrlimit] = ["getrlimit", "setrlimit"].map((name) => libc.func(`int ${name}(int, void *)`));

/** Up to `count` of them. Those that differ in call, file or error come before the repeats. */
function varied(faults, count, random) {
  const seen = new Map();
  const ranked = faults
    .map((fault) => ({ fault, luck: random.fraction() }))
    .sort((a, b) => a.luck - b.luck)
    .map(({ fault }) => {
      const kind = `${fault.name} ${fault.errno} ${fault.path.replace(/\/(leases|reserve|main|twin|files)\/.*/, "/$1")}`;
      seen.set(kind, (seen.get(kind) ?? 0) + 1);
      // A write that fails leaves more to clear up than a read.
      return { fault, rank: seen.get(kind) + (/stat|access|read|xattr/.test(fault.name) ? 0.5 : 0) };
    });
  return ranked
    .sort((a, b) => a.rank - b.rank)
    .slice(0, count)
    .map(({ fault }) => fault);
}

async function* failingCalls({ plot, scratch, count, random, dryRun }) {
  const log = join(scratch, "strace.log");
  const faults = await dryRun((work) => listFaults(plot.root, log, work));
  for (const fault of varied(faults, count, random)) {
    const { errno, name, nth, path } = fault;
    const lasting = random.chance(0.3);
    const label = `${errno} from ${name} ${nth}${lasting ? " onwards" : ""} (${relative(plot.root, path)})`;
    // SQLite reports a page that the disk cannot read as damage.
    const readsCatalog = name === "pread64" && (lasting || path.includes(".db"));
    // Where it is denied the directory to mount on, the overlay driver says that it cannot work there.
    const deniesMount = errno === "EACCES" && plot.driver === "overlay";
    // To verify, a cached layer that the disk never reads is damaged.
    const ruinsLayer = lasting && errno === "EIO" && path.includes("/layers/");
    yield { label, readsCatalog, deniesMount, ruinsLayer, isTidy: false, begin: () => inject(fault, lasting, log) };
  }
}

function limitDescriptors(room) {
  const free = Array.from({ length: room + 1 }, () => fs.openSync("/dev/null"));
  for (const descriptor of free) fs.closeSync(descriptor);
  const limits = new BigUint64Array(2);
  getrlimit(RLIMIT_NOFILE, limits);
  setrlimit(RLIMIT_NOFILE, BigUint64Array.of(BigInt(free.at(-1)), limits[1]));
  return () => void setrlimit(RLIMIT_NOFILE, limits);
}

function* fewDescriptors({ rooms }) {
  for (const room of rooms) yield { label: `${room} descriptors to spare`, begin: () => limitDescriptors(room) };
}

/** A step that frees space must get through however full the disk is, even if the store has yet to be opened. */
function fullOf(what, take) {
  return function* ({ plot, rooms, scene }) {
    const begin = (room) => () => {
      const filler = new Filler(plot.root);
      take(filler, room);
      return () => filler.remove();
    };
    for (const room of rooms) yield { label: `${room} ${what} free`, begin: begin(room), isHarmless: scene.frees };
    if (scene.frees) yield { label: `no ${what} free at open`, begin: begin(0), isHarmless: true, opens: true };
  };
}

export const KINDS = {
  failingCalls,
  fewDescriptors,
  noBlocks: fullOf("blocks", (filler, room) => filler.takeBlocks(room)),
  noInodes: fullOf("inodes", (filler, room) => filler.takeInodes(room)),
};
