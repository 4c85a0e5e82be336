/** Diffs that could mislead, small windows, double clicks and ways back. */
import * as fs from "node:fs";
import { join } from "node:path";
import { exportImage } from "varve";
import { expect, it } from "vitest";
import { rowsOf } from "../../bench/browser.js";
import { sandbox, write } from "../support/sandbox.js";
import { eventually, fromDisk, fromServer, IS_FIREFOX, imageOfAll } from "./support.js";

/** The snapshots "base" and "try-1", with these files written between them. */
async function twoSnapshots(files, edits) {
  const made = await sandbox(files);
  await made.ws.snapshot({ name: "base" });
  write(made.ws.path, edits);
  await made.ws.snapshot({ name: "try-1" });
  return made;
}

const project = () =>
  twoSnapshots(
    {
      "docs/a/b.md": "deep\n",
      "docs/top.md": "top\n",
      "same.txt": "same\n",
      "src/app.ts": "one\n",
      "z.png": "not drawn",
    },
    { "src/app.ts": "two\n", "docs/top.md": "edited\n" },
  );

const onDisk = async (context, made, link) => fromDisk(context, await imageOfAll(made), link);

const changedLines = async (ui) => (await ui.lines()).filter((line) => !line.startsWith(" "));

it("a thin image lists its changes, and sets apart the paths that have no content to compare", async (context) => {
  const { root, store, ws } = await sandbox({ empty: "", "folder/": "", kept: "kept", edited: "one" });
  fs.symlinkSync("kept", join(ws.path, "link"));
  await ws.snapshot({ name: "base" });
  write(ws.path, { edited: "two" });
  await ws.snapshot({ name: "try-1" });
  await exportImage(store, "try-1", join(root, "thin"), { since: "base" });
  const ui = await fromDisk(context, join(root, "thin"), "#/try-1/changes");
  await ui.lists("Changes", ["edited"]);
  await ui.page.getByText("whether 3 paths without content changed").click();
  expect(await ui.page.locator("details code").allInnerTexts()).toEqual(["empty", "folder", "link"]);
  await ui.press("State");
  await ui.shows("No changes to the state");
});

it("the diff of a long file shows only true changes, and says whether more follow", async (context) => {
  const text = Array.from({ length: 45_000 }, (_, i) => `${String(i).padStart(99, ".")}\n`).join("");
  const edits = { top: `new\n${text}`, both: `new\n${text.replace("44990", "later")}`, end: `${text}more\n` };
  const ui = await onDisk(context, await twoSnapshots({ top: text, both: text, end: text }, edits));
  await ui.shows("try-1", "h1");
  const expected = [
    ["top", "did not change", ["+new"]],
    ["both", "more changes further on", ["+new"]],
    ["end", "more changes further on", []],
  ];
  for (const [name, word, lines] of expected) {
    await ui.follow(`#/try-1/changes/${name}`);
    await ui.shows(name, ".pane .name");
    await ui.shows(word, ".pane .banner");
    expect(await changedLines(ui), name).toEqual(lines);
  }
});

it("a change that cannot be seen is spelled out", async (context) => {
  const before = { bom: "a\n", space: "a b\n", accent: "\u00e9\n", wide: "\ufeffa\n" };
  const after = {
    bom: "\ufeffa\n",
    space: "a\u00a0b\n",
    accent: "e\u0301\n",
    wide: Buffer.from("\ufeffa\n", "utf16le"),
  };
  const ui = await onDisk(context, await twoSnapshots(before, after), "#/try-1/changes");
  const expected = { bom: ["-a", "+\\ufeffa"], space: ["-a b", "+a\\u00a0b"], accent: ["-\\u00e9", "+e\\u0301"] };
  for (const [name, lines] of Object.entries(expected)) {
    await ui.pick("Changes", name);
    await eventually(() => ui.lines()).toEqual(lines);
  }
  await ui.pick("Changes", "wide");
  await ui.shows("The encoding changed from UTF-8 to UTF-16");
});

it("globs have their usual meaning, and Esc leaves a search that is empty", async (context) => {
  const ui = await onDisk(context, await project());
  const search = ui.page.getByLabel("Search by name");
  const searches = {
    "docs/**/*.md": ["top.md", "b.md"],
    "docs/*.md": ["top.md"],
    "*.{png,ts}": ["z.png", "app.ts"],
  };
  for (const [glob, names] of Object.entries(searches)) {
    await search.fill(glob);
    await ui.lists("Files", names);
  }
  await search.fill("");
  await ui.type("Escape", "2");
  await ui.page.getByLabel("Filter by path").fill("*.md");
  await ui.lists("Changes", ["top.md"]);
  await ui.type("Enter", "c");
  await ui.shows("Compare with", "dialog");
  await ui.type("Escape");
  await eventually(() => ui.page.locator("dialog").count()).toBe(0);
});

it("changes never show another path than the address names, nor a snapshot against itself", async (context) => {
  const ui = await onDisk(context, await project(), "#/try-1/changes/same.txt");
  await ui.shows('"same.txt" did not change here');
  expect(await ui.lines()).toEqual([]);
  await ui.follow("#/try-1/changes/src/");
  await eventually(() => ui.lines()).toEqual(["-one", "+two"]);

  await ui.follow("#/base/changes/src/app.ts?against=try-1");
  await eventually(() => ui.lines()).toEqual(["-two", "+one"]);
  await ui.pick("Snapshots", "try-1");
  await eventually(() => ui.lines()).toEqual(["-one", "+two"]);
  expect(await ui.page.locator(".versus .layer").allInnerTexts()).toEqual(["base"]);
});

it("a double click opens a folder, a tile or a dialog once, and saves a file once", async (context) => {
  context.skip(IS_FIREFOX, "Firefox's driver sends two single clicks for a double click");
  const ui = await onDisk(context, await project());
  const { mouse } = ui.page;
  /** The second click comes when the page has answered the first. */
  async function doubleClick(target, answered) {
    await target.hover();
    for (const clickCount of [1, 2]) {
      await mouse.down({ clickCount });
      await mouse.up({ clickCount });
      await answered();
    }
  }
  await doubleClick(rowsOf(ui.page, "Files").first(), () => ui.lists("Files", ["a", "top.md"]));
  await ui.pick("Files", "top.md");
  await doubleClick(ui.page.getByRole("button", { name: "Download", exact: true }), () =>
    eventually(() => ui.saved()).toContain("top.md"),
  );
  await ui.press("Zip");
  await eventually(() => ui.saved().toSorted()).toEqual(["docs.zip", "top.md"]);

  await ui.follow("#/try-1/space");
  const tile = ui.page.locator('.tile[title^="docs/a\\a"] > b');
  await doubleClick(tile, () => ui.lists("Largest entries", ["b.md"]));
  await doubleClick(ui.page.getByRole("button", { name: "Verify", exact: true }), () =>
    ui.shows("No problems found"),
  );
  await mouse.click(5, 5);
  await eventually(() => ui.page.locator("dialog").count()).toBe(0);
  expect([ui.saved().length, ui.page.url()]).toEqual([2, expect.stringMatching(/space\/docs\/a\/$/)]);
});

it("a served page keeps its theme and order over a reload, and returns from a file that is no image", async (context) => {
  const made = await project();
  const ui = await fromServer(context, made.root);
  const background = () => ui.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await ui.press("Size");
  const light = await background();
  await ui.press("Light or dark");
  await ui.page.reload();
  await ui.lists("Files", ["docs", "z.png", "same.txt", "src"]);
  expect(await background()).not.toBe(light);

  await ui.follow("#/base/files/same.txt");
  for (const [file, text] of [
    [join(made.ws.path, "z.png"), "It is not a varve image"],
    [await imageOfAll(made), "run.varve"],
  ]) {
    await eventually(() => ui.lines()).toEqual(["same"]);
    await ui.choose(file);
    await ui.shows(text);
    await ui.press("Back to the store");
    await ui.shows("store ·", ".top");
  }
  await ui.shows("base", "h1");
});

it("in a small window, one pane at a time has the room", async (context) => {
  const ui = await onDisk(context, await project());
  const heightInSight = (selector) =>
    ui.page.locator(selector).evaluate((element) => {
      const { top, bottom, right } = element.getBoundingClientRect();
      const isShown = element.checkVisibility({ visibilityProperty: true }) && right <= innerWidth;
      return isShown ? Math.min(bottom, innerHeight) - top : 0;
    });
  for (const [width, height, room] of [
    [683, 650, 350],
    [640, 360, 150],
  ]) {
    await ui.page.setViewportSize({ width, height });
    await ui.press("Snapshots");
    await eventually(() => heightInSight("aside .list")).toBeGreaterThan(room);
    await ui.pick("Snapshots", "try-1");
    await ui.page.getByRole("link", { name: "Files" }).click();
    await eventually(() => heightInSight("main .list")).toBeGreaterThan(room);
    await ui.pick("Files", "same.txt");
    await eventually(() => heightInSight(".code")).toBeGreaterThan(room);
    await ui.type("2");
    await ui.pick("Changes", "app.ts");
    await eventually(() => heightInSight(".diff")).toBeGreaterThan(room);
    await ui.press("Back to the list");
    await eventually(() => heightInSight("main .list")).toBeGreaterThan(room);
  }
});

/** Runs in the page. The contrast that WCAG defines, of each text on a tile. */
function contrasts() {
  const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const luminance = (color, alpha) => {
    Object.assign(canvas, { fillStyle: color, globalAlpha: alpha }).fillRect(0, 0, 1, 1);
    const linear = (byte) => (byte <= 10 ? byte / 3295 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
    const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map(linear);
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  return [...document.querySelectorAll(".tile > *")].map((text) => {
    const behind = luminance(getComputedStyle(text.parentNode).backgroundColor, 1);
    const { color, opacity } = getComputedStyle(text);
    const ratio = luminance(color, Number(opacity)) / behind;
    return Math.max(ratio, 1 / ratio);
  });
}

it("the treemap's text has a contrast of 4.5 to 1 on every colour, light and dark", async (context) => {
  const files = Object.fromEntries([..."abcdefgh"].map((name) => [`${name}/inner/file`, "text"]));
  const ui = await onDisk(context, await twoSnapshots(files, {}), "#/base/space");
  await eventually(() => ui.page.locator(".tile > span").count()).toBe(24);
  for (const _theme of ["light", "dark"]) {
    expect(Math.min(...(await ui.page.evaluate(contrasts)))).toBeGreaterThanOrEqual(4.5);
    await ui.press("Light or dark");
  }
});
