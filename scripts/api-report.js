// Writes test/api/report.md: all that programs may rely on, as the built package in dist/ offers it.
// Usage: npm run api-report
import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { parseAst } from "rolldown/parseAst";
import { openStore } from "varve";
import { createSnapshotTools } from "varve/agent";

const inProject = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
const PACKAGE = JSON.parse(readFileSync(inProject("package.json"), "utf8"));
export const REPORT = inProject("test/api/report.md");

const PREFACE = `# The public surface

Generated from the built package, and compared with it by \`report.test.js\`. After a change that is meant, run
\`npm run api-report\`, and commit this file with it. A command's \`--json\` prints these records.

A program that works with one release must work with every later one.

- **Allowed:** a new export, call, command, alias or tool; a new optional option, flag or input field; a new field in a
  result or in \`details\`; a new value that an option accepts; a new error code, reason or limit, for a case that had
  none; a new value of a result's \`kind\`, \`phase\` or \`reason\`.
- **Never:** removing or renaming anything here; making an input required or narrower; making a result's field optional or
  of another type; changing a default, an exit code, or the code or reason of a case.
`;

/** What a declaration file declares, imports and exports, without its comments. */
function readDeclarations(file) {
  const text = readFileSync(file, "utf8").replace(/^ *\/\*\*.*?\*\/\n/gms, "");
  const module = { declared: new Map(), imported: new Map(), exported: new Map(), exportsAllOf: [] };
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
    module.declared.set(name, [...(module.declared.get(name) ?? []), text.slice(node.start, node.end)]);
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
  const { declared, imported } = moduleAt(file);
  if (declared.has(name)) return { key: `${file} ${name}`, file, text: declared.get(name).join("\n") };
  const source = imported.get(name) ?? exportsOf(file).get(name);
  return source && declarationOf(...source);
}

/** A long union gets a line for each member, so that a change to it is a change of one line. */
function readable(text) {
  const plain = text
    .replace(/^declare /gm, "")
    .replace(/^(?: {4})+/gm, (indent) => indent.slice(indent.length / 2));
  return plain.replace(
    /^(type \w+ =) ([^\n]{100,})$/gm,
    (_, head, union) => `${head}\n  | ${union.replaceAll(" | ", "\n  | ")}`,
  );
}

async function* entryPoints() {
  const entries = Object.entries(PACKAGE.exports).filter(([, { types }]) => types);
  const lists = entries.map(([, { types }]) =>
    [...exportsOf(inProject(types)).keys()].sort().map((name) => declarationOf(inProject(types), name)),
  );
  const seen = new Set(lists.flat().map(({ key }) => key));
  for (const [index, [path, { default: code }]] of entries.entries()) {
    const list = lists[index];
    // The list grows while it is read, by the types that are reached although no entry point exports them.
    for (const { file, text } of list) {
      for (const name of text.match(/\b[A-Z]\w*/g) ?? []) {
        const reached = declarationOf(file, name);
        if (!reached || seen.has(reached.key)) continue;
        seen.add(reached.key);
        list.push({ ...reached, text: `// Not exported.\n${reached.text}` });
      }
    }
    const values = Object.entries(await import(inProject(code))).map(([name, value]) =>
      typeof value === "function" ? `\`${name}\`` : `\`${name} = ${JSON.stringify(value)}\``,
    );
    yield `## ${join(PACKAGE.name, path)}\n\nAt run time: ${values.sort().join(", ")}.\n`;
    yield `\`\`\`ts\n${list.map(({ text }) => readable(text)).join("\n\n")}\n\`\`\`\n`;
  }
}

/** Without the descriptions, which may be reworded. */
async function agentTools() {
  const directory = mkdtempSync(join(tmpdir(), "varve-report-"));
  const store = await openStore(directory);
  try {
    const linesOf = ({ name, inputSchema: { properties, ...schema } }) => [
      `${name} ${JSON.stringify(schema)}`,
      ...Object.entries(properties).map(
        ([field, { description, ...rules }]) => `  ${field} ${JSON.stringify(rules)}`,
      ),
    ];
    const namesOf = (tools) => tools.map(({ name }) => `\`${name}\``).join(", ");
    const tools = (include) => createSnapshotTools(store, { threadId: "any", include });
    const lines = tools(["list", "diff", "revert"]).flatMap(linesOf);
    return `## Agent tools\n\nBy default: ${namesOf(tools())}.\n\n\`\`\`\n${lines.join("\n")}\n\`\`\`\n`;
  } finally {
    await store.close();
    rmSync(directory, { recursive: true });
  }
}

/** A command and those below it, as their help shows them, without its prose. `above` are its parent's global options. */
async function commandLines(words = [], above = undefined) {
  const program = inProject(PACKAGE.bin.varve);
  const { stdout } = await promisify(execFile)(process.execPath, [program, ...words, "--help"]);
  const [usage, ...sections] = stdout.replace(/\n {3,}/g, " ").split("\n\n");
  const rows = (heading) =>
    sections
      .filter((section) => heading.test(section))
      .flatMap((section) => section.split("\n").slice(1))
      .map((row) => row.trim().split(/ {2,}/));
  const flags = (heading) =>
    rows(heading)
      .map(([term, about = ""]) => `  ${[term, ...(about.match(/\((choices: .*|repeatable)\)/g) ?? [])].join(" ")}`)
      .sort();
  const globals = flags(/^Global options:/);
  const lines = [usage.replace("Usage: ", ""), ...flags(/^Options:/)];
  if (String(globals) !== String(above)) lines.push("  and here and in all commands below:", ...globals);
  const names = rows(/^(?!Options|Global options|Examples).*:\n {2}/).map(([term]) => /^[\w-]+/.exec(term)[0]);
  const below = names.filter((name) => name !== "help").sort();
  const more = await Promise.all(below.map((name) => commandLines([...words, name], globals)));
  return [lines.join("\n"), ...more.flat()];
}

export async function apiReport() {
  const files = Object.keys(PACKAGE.exports).map((path) => `\`${join(PACKAGE.name, path)}\``);
  const parts = [PREFACE, `The package exports ${files.join(", ")}.\n`];
  for await (const part of entryPoints()) parts.push(part);
  parts.push(await agentTools(), `## Commands\n\n\`\`\`\n${(await commandLines()).join("\n\n")}\n\`\`\`\n`);
  return parts.join("\n");
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(REPORT, await apiReport());
