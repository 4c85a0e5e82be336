/** Bugs to plant in the fuzzer's copy of the library, each with the target that must then fail, and how. */
export const BUGS = {
  "a name may be ..": {
    ...{ file: "encoding/paths.ts", replace: ' || name === ".."', by: "" },
    ...{ target: "directoryPages", failure: /deep-equal/ },
  },
  "a frame's count is trusted": {
    ...{ file: "packs/frame.ts", replace: " && 4 * count <= rawLength", by: "" },
    ...{ target: "frames", failure: /RangeError/ },
  },
  "objects are not hashed": {
    ...{ file: "packs/frame.ts", replace: "this.#codec.hash(bytes) !== hash", by: "false" },
    ...{ target: "packs", failure: /deep-equal/ },
  },
  "a valid time is refused": {
    ...{ file: "tar/member.ts", replace: "MAX_INT, -MAX_INT", by: "MAX_INT" },
    ...{ target: "tarMembers", failure: /valid input was refused/ },
  },
  "a zip's count of members is trusted": {
    ...{ file: "zip/directory.ts", replace: "listed !== end.directoryBytes", by: "false" },
    ...{ target: "importedZips", failure: /deep-equal/ },
  },
  "hard links are not checked": {
    ...{ file: "layers/links.ts", replace: "this.#holdsLinks(given) ? given :", by: "" },
    ...{ target: "importedImages", failure: /invalid tree was imported/ },
  },
  "a refused import leaves its pack": {
    ...{ file: "packs/write-session.ts", replace: "this.#unregistered.add(name);", by: "" },
    ...{ target: "importedImages", failure: /refused input changed the store/ },
  },
  "a fork shifts the bytes of files": {
    ...{
      file: "checkout/materialize.ts",
      replace: "chunks.push({ offset: 0,",
      by: "chunks.push({ offset: 1,",
    },
    ...{ target: "importedTars", failure: /checkDirectory/ },
  },
  "a malformed pax record is tried for ever": {
    ...{ file: "tar/pax.ts", replace: 'throw corrupt("a pax record is malformed");', by: "continue;" },
    ...{ target: "tarMembers", failure: /It hangs/, caps: { stalledSeconds: 5 } },
  },
  "a large number fills the heap": {
    ...{
      file: "encoding/bytes.ts",
      replace: "if (value > max ||",
      by: "if (value > 2 ** 40) for (const all = []; ; ) all.push({ value });\nif (value > max ||",
    },
    ...{ target: "roots", failure: /heap out of memory/, caps: { heapMiB: 64 } },
  },
};
