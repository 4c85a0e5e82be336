// Makes the inspector one HTML file, which holds its script, its workers, its styles and the licences of all three.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "rolldown";

const read = (...path) => readFileSync(join(...path), "utf8");

/** The code of one entry. The folders of the packages in it are added to `packages`. */
async function bundle(input, packages, define = {}) {
  const { output } = await build({
    input,
    platform: "browser",
    write: false,
    transform: { define: { "process.env.NODE_ENV": '"production"', ...define } },
    output: { format: "iife", minify: true, comments: false },
  });
  for (const [id, { renderedLength }] of Object.entries(output[0].modules)) {
    const [folder] = /^.*node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/]+/.exec(id) ?? [];
    if (folder && renderedLength > 0) packages.add(folder);
  }
  return output[0].code;
}

function noticeOf(folder) {
  const { name, version } = JSON.parse(read(folder, "package.json"));
  const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  if (!licence) throw new Error(`${name} is bundled into the inspector, but has no licence file.`);
  return `${name} ${version}\n\n${read(folder, licence).trim()}`;
}

/** Only this very script and style may run, and nothing may be fetched. */
function policyFor(script, style) {
  const hash = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;
  return [
    "default-src 'none'",
    "connect-src 'none'",
    `script-src ${hash(script)}`,
    `style-src ${hash(style)}`,
    "img-src blob: data:",
    "worker-src blob:",
    "base-uri 'none'",
    "form-action 'none'",
  ].join("; ");
}

export async function buildInspector(page) {
  const packages = new Set();
  const workers = {};
  for (const name of ["image", "compare"])
    workers[name] = await bundle(join(page, "sources", `${name}-worker.ts`), packages);
  const script = await bundle(join(page, "main.tsx"), packages, { WORKER_CODE: JSON.stringify(workers) });
  if (/<\/script|<!--/i.test(script))
    throw new Error("The inspector's script holds text that would end its element.");

  const icon = `data:image/svg+xml,${encodeURIComponent(read(page, "logo.svg").trim())}`;
  const sheets = readdirSync(join(page, "styles")).sort();
  const style = `:root{--logo:url("${icon}")}${sheets.map((name) => read(page, "styles", name)).join("")}`
    .replace(/\/\*.*?\*\//gs, "")
    .replace(/\n\s*/g, " ");
  const notices = [join(page, "../../.."), ...[...packages].sort()].map(noticeOf).join("\n\n\n");
  const parts = {
    policy: policyFor(script, style),
    icon,
    style: `<style>${style}</style>`,
    script: `<script>${script}</script>`,
    notices: `<!--\nThis page holds the following software.\n\n${notices.replace(/--+/g, "-")}\n-->`,
  };
  return read(page, "index.html").replace(/(?:<!-- )?\{(\w+)\}(?: -->)?/g, (_all, name) => parts[name]);
}
