// Reads what the built package in dist/ offers, for the API's report and its page in the manual.
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseAst } from "rolldown/parseAst";
import { openStore } from "varve";
import { createSnapshotTools } from "varve/agent";

export const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
export const PACKAGE = JSON.parse(readFileSync(inProject("package.json"), "utf8"));
export const COMMENT = /^ *\/\*\*.*?\*\/\n/gms;

/** What a declaration file declares, imports and exports. */
function readDeclarations(file) {
  const text = readFileSync(file, "utf8");
  const module = { text, declared: new Map(), imported: new Map(), exported: new Map(), exportsAllOf: [] };
  for (const { type, source, specifiers = [], declaration, ...statement } of parseAst(text, { lang: "dts" }).body) {
    const from = source?.value.startsWith(".") && join(dirname(file), source.value.replace(/\.js$/, ".d.ts"));
    if (type === "ExportAllDeclaration") module.exportsAllOf.push(from);
    for (const { local, imported, exported } of from ? specifiers : []) {
      if (imported) module.imported.set(local.name, [from, imported.name]);
      else module.exported.set(exported.name, [from, local.name]);
    }
    const node = declaration ?? statement;
    const name = (node.declarations?.[0] ?? node).id?.name;
    if (name === undefined) continue;
    // Overloads are statements of their own.
    module.declared.set(name, [...(module.declared.get(name) ?? []), { ...node, statementStart: statement.start }]);
    if (declaration) module.exported.set(name, [file, name]);
  }
  return module;
}

const modules = new Map();
const moduleAt = (file) => modules.get(file) ?? modules.set(file, readDeclarations(file)).get(file);

/** Each exported name, with the file that it comes from and its name there. */
function exportsOf(file) {
  const { exported, exportsAllOf } = moduleAt(file);
  return new Map([...exportsAllOf.flatMap((other) => [...exportsOf(other)]), ...exported]);
}

/** The declaration that a name means in a file. Undefined for one of the language, of Node or of another package. */
function declarationOf(file, name) {
  const { text: source, declared, imported } = moduleAt(file);
  const nodes = declared.get(name);
  if (!nodes) {
    const origin = imported.get(name) ?? exportsOf(file).get(name);
    return origin && declarationOf(...origin);
  }
  const text = nodes.map(({ start, end }) => source.slice(start, end).replace(COMMENT, "")).join("\n");
  return { key: `${file} ${name}`, name, file, source, nodes, text };
}

/** Each entry point with its declarations. Their `text` has no comments, and their `nodes` point into `source`. */
export function entryPoints() {
  const entries = Object.entries(PACKAGE.exports)
    .filter(([, { types }]) => types)
    .map(([path, { types, default: code }]) => ({
      name: join(PACKAGE.name, path),
      code: inProject(code),
      declarations: [...exportsOf(inProject(types)).keys()]
        .sort()
        .map((name) => ({ ...declarationOf(inProject(types), name), isExported: true })),
    }));
  const seen = new Set(entries.flatMap(({ declarations }) => declarations.map(({ key }) => key)));
  for (const { declarations } of entries) {
    // The list grows while it is read, by the types that are reached although no entry point exports them.
    for (const { file, text } of declarations) {
      for (const name of text.match(/\b[A-Z]\w*/g) ?? []) {
        const reached = declarationOf(file, name);
        if (!reached || seen.has(reached.key)) continue;
        seen.add(reached.key);
        declarations.push({ ...reached, isExported: false });
      }
    }
  }
  return entries;
}

export async function agentTools() {
  const directory = mkdtempSync(join(tmpdir(), "varve-report-"));
  const store = await openStore(directory);
  try {
    const tools = (include) => createSnapshotTools(store, { threadId: "any", include });
    return { usual: tools(), all: tools(["list", "diff", "revert", "apply"]) };
  } finally {
    await store.close();
    rmSync(directory, { recursive: true });
  }
}
