/** Draws the main results as an SVG: a row of panels for each job, and a column for each corpus. */
import { formatAmount, formatRatio } from "./results.js";

/** The titles of results, and their headings here. */
const JOBS = {
  "first snapshot": "First snapshot",
  "snapshot after 10 files changed": "Snapshot after 10 files changed",
  "revert after 10 files changed": "Revert after 10 files changed",
  "fork to a new directory": "Fork to a new directory",
  "bytes stored": "Bytes stored",
};
const FLOORS = ["floor", "lstat walk"];
const LABELS = { tar: "tar, zstd -1", cp: "cp -a", "varve, no reserve": null };
const LEGEND = {
  varve: "varve",
  ahead: "a peer that beats varve",
  behind: "a peer that does not",
  floor: "a floor",
};

const [MARGIN, PANEL_WIDTH, NAME_WIDTH, BAR_WIDTH] = [20, 420, 84, 210];
const [LINE, HEADING, GAP, TOP] = [18, 24, 16, 78];

/** It has a background of its own, as a page's theme need not be the one that the browser prefers. */
const STYLE = `
  svg { --paper: #ffffff; --ink: #1f2328; --faint: #59636e; --varve: #0b69c7; --ahead: #c2510a; --behind: #aab2bc }
  @media (prefers-color-scheme: dark) {
    svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9aa4af; --varve: #58a6ff; --ahead: #f59b4c; --behind: #566070 }
  }
  text { font: 12px system-ui, sans-serif; fill: var(--ink) }
  .paper { fill: var(--paper) }
  .heading { font-size: 13px; font-weight: 600 }
  .faint, .floor text { fill: var(--faint) }
  .varve rect, .varve text { fill: var(--varve); font-weight: 600 }
  .ahead rect, .ahead text { fill: var(--ahead); font-weight: 600 }
  .behind rect { fill: var(--behind) }
  .floor rect { fill: none; stroke: var(--faint) }
`;

const escaped = (words) => words.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
const text = (x, y, words, attributes = "") => `<text x="${x}" y="${y}"${attributes}>${escaped(words)}</text>`;
const bar = (x, y, width) => `<rect x="${x}" y="${y - 10}" width="${width}" height="12"/>`;

/** The best first. */
function barsOf({ figures }) {
  const own = figures.varve.median;
  const kindOf = (name, median) => {
    if (name === "varve") return "varve";
    if (FLOORS.includes(name)) return "floor";
    return median < own ? "ahead" : "behind";
  };
  return Object.entries(figures)
    .filter(([name, figure]) => figure && LABELS[name] !== null)
    .map(([name, { median }]) => ({ name, median, ratio: median / own, kind: kindOf(name, median) }))
    .sort((a, b) => a.median - b.median);
}

/** Each panel has a linear scale of its own, from zero. */
function drawPanel(result, x, top) {
  const bars = barsOf(result);
  const rows = bars.map(({ name, median, ratio, kind }, i) => {
    const [left, y] = [x + NAME_WIDTH, top + HEADING + i * LINE + 10];
    const width = Math.max(1, Math.round((BAR_WIDTH * median) / bars.at(-1).median));
    const figure = formatAmount(result.unit, median) + (kind === "varve" ? "" : ` (${formatRatio(ratio)})`);
    const label = text(left - 8, y, LABELS[name] ?? name, ' text-anchor="end"');
    return `<g class="${kind}">${label}${bar(left, y, width)}${text(left + width + 6, y, figure)}</g>`;
  });
  return [text(x, top + 14, `${JOBS[result.title]}: ${result.corpus}`, ' class="heading"'), ...rows];
}

function drawKey({ cores, cpu, filesystem }, quick) {
  let x = MARGIN;
  const keys = Object.entries(LEGEND).map(([kind, words]) => {
    const key = `<g class="${kind}">${bar(x, 30, 12)}${text(x + 18, 30, words)}</g>`;
    x += 44 + words.length * 7;
    return key;
  });
  const notes = [
    "Shorter is better. In brackets: as a multiple of varve's figure. A floor does the bare job in C++.",
    `Medians with warm caches, on ${cores} cores of ${cpu} and ${filesystem}.${quick ? " A trial run." : ""}`,
  ];
  return [...keys, ...notes.map((note, i) => text(MARGIN, 50 + i * 16, note, ' class="faint"'))];
}

export function drawChart(report) {
  const results = report.results.filter(({ title }) => title in JOBS);
  if (results.length === 0) throw new Error("A chart needs results of first-snapshot, snapshot, revert or fork.");
  const corpora = [...new Set(results.map(({ corpus }) => corpus))];

  const parts = drawKey(report.machine, report.quick);
  let top = TOP;
  for (const title of Object.keys(JOBS)) {
    const row = corpora.map((corpus) => results.find((each) => each.title === title && each.corpus === corpus));
    const lines = Math.max(...row.map((result) => (result ? barsOf(result).length : 0)));
    for (const [column, result] of row.entries()) {
      if (result) parts.push(...drawPanel(result, MARGIN + column * PANEL_WIDTH, top));
    }
    if (lines > 0) top += HEADING + lines * LINE + GAP;
  }
  const width = 2 * MARGIN + Math.max(2, corpora.length) * PANEL_WIDTH;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${top}" viewBox="0 0 ${width} ${top}" role="img">`,
    "<title>varve beside its peers: time and bytes stored</title>",
    `<style>${STYLE}</style>`,
    `<rect class="paper" width="${width}" height="${top}" rx="6"/>`,
    ...parts,
    "</svg>\n",
  ].join("\n");
}
