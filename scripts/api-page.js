// Makes docs/api.md from the built package's types and their comments. `npm run api-report` writes it.
import { relative } from "node:path";
import { agentTools, COMMENT, entryPoints, inProject } from "./api-surface.js";

export const API_PAGE = inProject("docs/api.md");

const PREFACE = `# API

<!-- Generated from the types. Edit their comments, and run: npm run api-report -->

Import from \`varve\`, unless a section names another entry point. [The guide for hosts](guides/host.md) shows the calls at
work, [Concepts](concepts.md) gives the main rules, and [Errors](errors.md) the failures.

An unknown option is refused. Records are plain JSON, with times in ISO 8601 and UTC, and later releases may add fields to
them. On the command line, most options are flags of the same name: \`dryRun\` is \`--dry-run\`, and \`state: false\` is \`--no-state\`.
`;

const TOOLS = "Agent tools";

/** A declaration goes in the first section whose pattern matches its file and name, such as "api/store.d.ts Usage". */
const SECTIONS = [
  ["The store", /^api\/store| openStore$/],
  ["The workspace", /^api\/(workspaces|apply)/],
  ["Snapshots and templates", /^api\/snapshots/],
  ["Views and changes", /^api\/files/],
  ["Images and archives", /^api\/images|Image$/],
  ["Remotes", /^(api\/remote|transfer\/s3)/],
  ["Verify and repair", /^api\/repair/],
  [TOOLS, /^agent/],
  ["Errors", /^errors/],
  ["Common types and helpers", /./],
];

const linkTo = (heading) => `[${heading}](#${heading.toLowerCase().replaceAll(" ", "-")})`;

const oneLine = (code) =>
  code
    .replace(COMMENT, "")
    .replace(/\s+/g, " ")
    .replaceAll("; }", " }")
    .replace(/^(?:declare )?(?:function |const )?|;$/g, "");

/** The text of the doc comment that ends just before an offset. */
function commentBefore(source, offset) {
  const before = source.slice(0, offset).trimEnd();
  if (!before.endsWith("*/")) return "";
  return before
    .slice(0, -2)
    .replace(/.*^ *\/\*\*/ms, "")
    .replace(/^ *\*(?: |$)/gm, "")
    .trim();
}

/** Links to the types on this page that some code names. */
function seeAlso(code, known, own) {
  const words = new Set(code.replace(/"[^"]*"/g, "").match(/\b[A-Z]\w*/g));
  const links = [...words].filter((word) => known.has(word) && word !== own).map(linkTo);
  return links.length > 0 ? ` (${links.join(", ")})` : "";
}

function describe({ name, source, nodes }, known) {
  const signature = (start, end) => {
    const code = oneLine(source.slice(start, end));
    return `\`${code}\`${seeAlso(code, known, name)}`;
  };
  const member = ({ start, end }) => {
    const comment = commentBefore(source, start);
    return `- ${signature(start, end)}${comment && `\\\n${comment}`}`.replace(/\n(?=.)/g, "\n  ");
  };
  const blocksOf = ({ type, start, end, statementStart, body, extends: bases = [] }) => {
    const comment = commentBefore(source, statementStart);
    if (type !== "TSInterfaceDeclaration" && type !== "ClassDeclaration") return [signature(start, end), comment];
    const inherited = bases.map((base) => {
      const code = source.slice(base.start, base.end);
      return known.has(code) ? linkTo(code) : signature(base.start, base.end);
    });
    return [comment, bases.length > 0 && `Extends ${inherited.join(", ")}.`, body.body.map(member).join("\n")];
  };
  return [`### ${name}`, ...nodes.flatMap(blocksOf)].filter(Boolean);
}

async function describeTools() {
  const { all, usual } = await agentTools();
  return all.flatMap(({ name, description, inputSchema: { properties, required } }) => [
    `### ${name}`,
    ...(usual.some((tool) => tool.name === name) ? [] : ["It is offered only with `include`."]),
    `> ${description}`,
    Object.entries(properties)
      .map(([field, about]) => `- \`${field}${required.includes(field) ? "" : "?"}\`: ${about.description}`)
      .join("\n"),
  ]);
}

/** Functions come first, then the objects that have calls, largest first, and then options and records. */
function inReadingOrder(declarations) {
  const weight = ({ nodes: [{ type, body }] }) =>
    type === "TSDeclareFunction"
      ? 1000
      : (body?.body.filter((each) => each.type === "TSMethodSignature").length ?? 0);
  const position = ({ nodes: [{ start }] }) => start;
  return declarations.toSorted(
    (a, b) => weight(b) - weight(a) || b.file.localeCompare(a.file, "en") || position(a) - position(b),
  );
}

export async function apiPage() {
  const all = entryPoints().flatMap(({ name, declarations }) =>
    declarations.map((each) => ({ ...each, entry: name })),
  );
  const known = new Set(all.map(({ name }) => name));
  const titleOf = ({ key }) => SECTIONS.find(([, pattern]) => pattern.test(relative(inProject("dist"), key)))[0];
  const blocks = [PREFACE.trimEnd(), SECTIONS.map(([title]) => `- ${linkTo(title)}`).join("\n")];
  for (const [title] of SECTIONS) {
    const declarations = inReadingOrder(all.filter((each) => titleOf(each) === title));
    const [{ entry }] = declarations;
    blocks.push(`## ${title}`, ...(entry === "varve" ? [] : [`Import these from \`${entry}\`.`]));
    blocks.push(...declarations.flatMap((each) => describe(each, known)));
    if (title === TOOLS) blocks.push(...(await describeTools()));
  }
  return `${blocks.join("\n\n")}\n`;
}
