import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const PROJECT = fileURLToPath(new URL("../..", import.meta.url));

const FENCE = /^```(?<language>\w*)\n(?<code>.*?)^```$/gms;

function pagesIn(folder) {
  const names = readdirSync(join(PROJECT, folder), { recursive: true });
  return names.filter((name) => name.endsWith(".md")).map((name) => join(folder, name));
}

/** Every Markdown page, with its fenced `samples` apart from its `prose`. */
export const PAGES = ["README.md", "CHANGELOG.md", ...["docs", "bench", "examples", "stress"].flatMap(pagesIn)].map(
  (path) => {
    const text = readFileSync(join(PROJECT, path), "utf8");
    const samples = [...text.matchAll(FENCE)].map(({ groups }) => groups);
    return { path, text, samples, prose: text.replace(FENCE, "") };
  },
);
