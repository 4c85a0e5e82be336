// Checks that the imports of src/ point one way, and that the worker lists every task.
// Usage: node scripts/check-imports.js [SOURCE_DIRECTORY]
import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join, posix } from "node:path";
import { fileURLToPath } from "node:url";

const TOP_LEVEL = "top level";
/** Each part imports only from itself and from earlier ones. A file belongs to the longest name that fits it. */
const ORDER = [
  "errors.ts",
  "api/",
  "layers/encoding/",
  "api/check.ts",
  "layers/",
  "platform/",
  "store/",
  "files/",
  "tree/",
  "workspace/",
  "gc/",
  "transfer/",
  "repair/",
  TOP_LEVEL,
  "display/",
  "agent/",
  "inspector/",
  "cli/",
  "inspector/page/",
];
/** These must run in a browser too, so nothing that they load may be built into Node. */
const PORTABLE = [
  "layers/",
  "tree/graph.ts",
  "transfer/image/reader.ts",
  "transfer/archive/zip/write.ts",
  "inspector/page/",
];
/** These see the library as its users do. They share `display/`. */
const FRONT_ENDS = ["display/", "agent/", "inspector/", "cli/"];
/** The inspector's server decrypts an image itself, so that no key is sent to a browser. */
const EXCEPTIONS = ["inspector/serve.ts imports transfer/image/open.ts"];
const PUBLIC = ["index.ts", "s3.ts", "agent/index.ts", "inspector/serve.ts", "../package.json"];

const STATIC_IMPORT = /^(?:import|export)\s+(?<type>type\s)?(?:[^;"]*?\sfrom\s+)?"(?<name>[^"]+)";/gm;
const LAZY_IMPORT = /\b(?:import|require|load|createRequire\([^)]*\))\(\s*"(?<name>[^"]+)"/g;
const ADDON_LOAD = /\.node["`]|\b(?:dlopen|loadOwnAddon)\b/;
/** A call of `task` or `transaction`, or of a wrapper that is given the name of its constant. */
const TASK = /\b(?:task|transaction)(?:<[^(]*>)?\(\s*"(\w+)"|\bconst (\w+) = \w+(?:<[^(]*>)?\(\s*"\2",/g;

const isIn = (path, parts) => parts.some((part) => path.startsWith(part));

function partOf(path) {
  const [longest] = ORDER.filter((part) => path.startsWith(part)).sort((a, b) => b.length - a.length);
  return longest ?? (path.includes("/") ? undefined : TOP_LEVEL);
}

/** Path to `{ text, imports }`. An import's `target` is a path in the source if it is `local`, else a package. */
function readSources(root) {
  const paths = readdirSync(root, { recursive: true }).filter((path) => /\.tsx?$/.test(path));
  return new Map(
    paths.sort().map((path) => {
      const text = readFileSync(join(root, path), "utf8");
      const imports = [...text.matchAll(STATIC_IMPORT), ...text.matchAll(LAZY_IMPORT)].map(({ groups }) => {
        const local = groups.name.startsWith(".");
        const target = local ? posix.join(path, "..", groups.name).replace(/\.js$/, ".ts") : groups.name;
        const isTsx = local && paths.includes(`${target}x`);
        return { target: isTsx ? `${target}x` : target, local, typeOnly: groups.type !== undefined };
      });
      return [path, { text, imports }];
    }),
  );
}

function* wrongDirections(sources) {
  for (const [path, { imports }] of sources) {
    const part = partOf(path);
    if (!part) {
      yield `${path} is in a folder that has no place in ORDER`;
      continue;
    }
    for (const { target, local, typeOnly } of imports) {
      if (!local || EXCEPTIONS.includes(`${path} imports ${target}`)) continue;
      const other = partOf(target);
      if (FRONT_ENDS.includes(part) && other !== part && other !== "display/" && !PUBLIC.includes(target)) {
        yield `${path} imports ${target}, not index.ts`;
      } else if (ORDER.indexOf(other) > ORDER.indexOf(part) && !(typeOnly && other === "api/")) {
        yield `${path} imports ${target}, but ${other} comes after ${part}`;
      }
    }
  }
}

/** The rest calls it through `native()`, which is where a failure to load it becomes a VarveError. */
function* strayAddonLoads(sources) {
  for (const [path, { text }] of sources) {
    if (partOf(path) !== "platform/" && ADDON_LOAD.test(text)) yield `${path} loads the addon outside platform/`;
  }
}

const loadedBy = (sources, path) => sources.get(path)?.imports.filter(({ typeOnly }) => !typeOnly) ?? [];

function* cycles(sources) {
  const done = new Set();
  function* visit(path, trail) {
    if (trail.includes(path)) yield `cycle: ${[...trail.slice(trail.indexOf(path)), path].join(" -> ")}`;
    if (trail.includes(path) || done.has(path)) return;
    for (const { target } of loadedBy(sources, path)) yield* visit(target, [...trail, path]);
    done.add(path);
  }
  for (const path of sources.keys()) yield* visit(path, []);
}

function* builtInsInPortableCode(sources) {
  const trails = new Map([...sources.keys()].filter((path) => isIn(path, PORTABLE)).map((path) => [path, path]));
  for (const [path, trail] of trails) {
    for (const { target, local } of loadedBy(sources, path)) {
      if (isBuiltin(target)) yield `portable code loads a Node built-in: ${trail} -> ${target}`;
      if (local && !trails.has(target)) trails.set(target, `${trail} -> ${target}`);
    }
  }
}

/** A task that the worker lacks runs well inline, and fails only once a job is large enough for threads. */
function* unlistedTasks(sources) {
  const lists = ["worker.ts", "helper.ts"].map(
    (entry) => sources.get(entry)?.text.match(/const TASKS\b[^=]*= \[([^\]]*)\]/)?.[1],
  );
  const listed = new Set(lists.join().match(/\w+/g));
  const defined = new Map();
  for (const [path, { text }] of sources) {
    for (const [, direct, wrapped] of text.matchAll(TASK)) {
      const name = direct ?? wrapped;
      if (defined.has(name)) yield `${path} and ${defined.get(name)} both define the task ${name}`;
      if (!listed.has(name)) yield `${path} defines the task ${name}, which worker.ts does not list`;
      defined.set(name, path);
    }
  }
}

const sources = readSources(process.argv[2] ?? fileURLToPath(new URL("../src", import.meta.url)));
const problems = [wrongDirections, strayAddonLoads, cycles, builtInsInPortableCode, unlistedTasks].flatMap(
  (check) => [...check(sources)],
);
for (const problem of problems) console.error(problem);
console.log(`Checked the imports of ${sources.size} files: ${problems.length} problems.`);
process.exitCode = problems.length > 0 ? 1 : 0;
