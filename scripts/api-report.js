// Writes test/api/report.md: all that programs may rely on, as the built package in dist/ offers it.
// It writes docs/api.md too.
// Usage: npm run api-report
import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { API_PAGE, apiPage } from "./api-page.js";
import { agentTools, entryPoints, inProject, PACKAGE } from "./api-surface.js";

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

async function* entrySections() {
  for (const { name, code, declarations } of entryPoints()) {
    const values = Object.entries(await import(code)).map(([name, value]) =>
      typeof value === "function" ? `\`${name}\`` : `\`${name} = ${JSON.stringify(value)}\``,
    );
    yield `## ${name}\n\nAt run time: ${values.sort().join(", ")}.\n`;
    const texts = declarations.map(({ text, isExported }) => `${isExported ? "" : "// Not exported.\n"}${text}`);
    yield `\`\`\`ts\n${texts.map(readable).join("\n\n")}\n\`\`\`\n`;
  }
}

/** Without the descriptions, which may be reworded. */
async function toolSection() {
  const linesOf = ({ name, inputSchema: { properties, ...schema } }) => [
    `${name} ${JSON.stringify(schema)}`,
    ...Object.entries(properties).map(
      ([field, { description, ...rules }]) => `  ${field} ${JSON.stringify(rules)}`,
    ),
  ];
  const { all, usual } = await agentTools();
  const names = usual.map(({ name }) => `\`${name}\``).join(", ");
  return `## Agent tools\n\nBy default: ${names}.\n\n\`\`\`\n${all.flatMap(linesOf).join("\n")}\n\`\`\`\n`;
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
  const names = rows(/^(?!Arguments|Options|Global options|Examples).*:\n {2}/).map(
    ([term]) => /^[\w-]+/.exec(term)[0],
  );
  const below = names.filter((name) => name !== "help").sort();
  const more = await Promise.all(below.map((name) => commandLines([...words, name], globals)));
  return [lines.join("\n"), ...more.flat()];
}

export async function apiReport() {
  const files = Object.keys(PACKAGE.exports).map((path) => `\`${join(PACKAGE.name, path)}\``);
  const parts = [PREFACE, `The package exports ${files.join(", ")}.\n`];
  for await (const part of entrySections()) parts.push(part);
  parts.push(await toolSection(), `## Commands\n\n\`\`\`\n${(await commandLines()).join("\n\n")}\n\`\`\`\n`);
  return parts.join("\n");
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(REPORT, await apiReport());
  writeFileSync(API_PAGE, await apiPage());
}
