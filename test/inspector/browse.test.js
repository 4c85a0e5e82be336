import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { INSPECTOR, rowsOf } from "../../bench/browser.js";
import { noise } from "../support/bytes.js";
import { bytesOf } from "../support/disk.js";
import { needsPrograms } from "../support/needs.js";
import { sandbox, scratch, write } from "../support/sandbox.js";
import { eventually, fromDisk, fromServer, IS_FIREFOX, imageOfAll } from "./support.js";

const numbered = (count) => Array.from({ length: count }, (_, i) => `line ${i + 1}\n`).join("");
const DATA = Buffer.concat([noise(1_500_000), Buffer.alloc(2_000_000), Buffer.from(numbered(100_000))]);
const PICTURE = fs.readFileSync(new URL("../../docs/inspector.png", import.meta.url));

/**
 *   base ── edit ── last
 *     └──── side
 */
async function history() {
  const files = { "src/app.js": numbered(20), "src/old.js": "old\n", "data.bin": DATA, "shot.png": PICTURE };
  const settings = { compat: { memMb: "2048" }, config: { cpus: 2 }, exclude: ["*.tmp"], maxFileSize: 9e6 };
  const made = await sandbox(files, settings);
  const { ws, store } = made;
  await ws.snapshot({ name: "base" });
  write(ws.path, { "side.txt": "side\n" });
  await ws.snapshot({ name: "side" });
  await ws.revert("base");
  write(ws.path, { "src/app.js": numbered(20).replace("line 10", "line ten"), "src/new.js": "new" });
  fs.rmSync(join(ws.path, "src/old.js"));
  await ws.snapshot({ name: "edit" });
  write(ws.path, { "run.log": numbered(100_000), "huge.iso": "" });
  write(ws.statePath, { memory: "remembered\n" });
  fs.truncateSync(join(ws.path, "huge.iso"), 1e7);
  fs.symlinkSync("app.js", join(ws.path, "src/link"));
  execFileSync("mkfifo", [join(ws.path, "src/pipe")]);
  const last = await ws.snapshot({ name: "last", description: "It failed here", labels: { run: "forty-two" } });
  await ws.setDefault("edit");
  await store.templates.set("golden", "base");
  return { ...made, last, file: await imageOfAll(made) };
}

const ROOT = ["src", "data.bin", "run.log", "shot.png"];

describe.each([
  ["an image from disk", (context, { file }) => fromDisk(context, file)],
  ["a served image", (context, { root, file }) => fromServer(context, root, file)],
  ["a served store", (context, { root }) => fromServer(context, root)],
])("%s", (_name, open) => {
  it("is browsed, searched, compared, measured and verified", async (context) => {
    const made = await history();
    const ui = await open(context, made);
    const { page } = ui;
    await ui.lists("Snapshots", ["base", "side", "edit", "last"]);
    await ui.lists("Files", ["src base", "data.bin base", "run.log last", "shot.png base"], ".name, .layer");
    await ui.pick("Files", "src");
    await ui.lists("Files", ["app.js edit", "link last", "new.js edit", "pipe last"], ".name, .layer");
    await ui.pick("Files", "link");
    await ui.shows("It points to app.js");
    await ui.press("State");
    await ui.pick("Files", "memory");
    await eventually(() => ui.lines()).toEqual(["remembered"]);

    await ui.press("Files");
    await page.getByLabel("Search by name").fill("*.JS");
    await ui.lists("Files", ["app.js src", "new.js src"], ".name, .note");
    await ui.pick("Snapshots", "base");
    await ui.lists("Files", ["app.js", "old.js"]);

    await ui.follow("#/last/files/src/app.js");
    await ui.press("History");
    await ui.lists("History", ["edit modified", "base added"], ".layer, .kind");
    await rowsOf(page, "History").last().click();
    await eventually(async () => (await ui.lines())[9]).toBe("+line 10");

    await ui.follow("#/edit/changes");
    await ui.lists("Changes", ["M app.js", "A new.js", "D old.js"], "abbr, .name");
    const hunk = [" line 7", " line 8", " line 9", "-line 10", "+line ten", " line 11", " line 12", " line 13"];
    await eventually(() => ui.lines()).toEqual(hunk);
    await ui.press("7 unchanged lines");
    await eventually(async () => (await ui.lines()).at(-1)).toBe(" line 20");
    await ui.type("c");
    await page.getByRole("dialog").getByText("side").click();
    await ui.lists("Changes", ["D side.txt", "M app.js", "A new.js", "D old.js"], "abbr, .name");
    await eventually(() => ui.lines()).toEqual(["-side"]);
    await ui.press("Swap the two");
    await eventually(() => ui.lines()).toEqual(["+side"]);

    await ui.follow("#/last/space");
    await ui.lists("Largest entries", ["data.bin", "run.log", "shot.png", "src"]);
    const area = async (name) => {
      const { width, height } = await page.locator(`.tile[title^="${name}"]`).boundingBox();
      return width * height;
    };
    expect((await area("data.bin")) / (await area("run.log"))).toBeCloseTo(
      DATA.length / numbered(100_000).length,
      0,
    );

    await ui.type("4");
    await ui.shows(made.last.digest);
    const sections = { Labels: "forty-two", Compat: "2048", Excludes: "*.tmp", Config: '"cpus": 2' };
    for (const [title, text] of Object.entries(sections)) await ui.shows(text, `[aria-label=${title}]`);
    await ui.shows("huge.iso\nLarger than the limit");
    await ui.press("Verify");
    await ui.shows("No problems found");
  });

  it("gives a file, and a folder as a zip, byte for byte", async (context) => {
    needsPrograms(context, "unzip");
    const made = await history();
    const ui = await open(context, made);
    await ui.pick("Files", "data.bin");
    const file = await ui.download("Download");
    expect([file.name, file.bytes.equals(DATA)]).toEqual(["data.bin", true]);

    const zip = await ui.download("Zip");
    expect(zip.name).toBe("last.zip");
    await ui.shows("Saved without 1 path that a zip cannot hold: src/pipe");
    const unpacked = scratch();
    execFileSync("unzip", ["-q", zip.path, "-d", unpacked]);
    for (const path of ["huge.iso", "src/pipe"]) fs.rmSync(join(made.ws.path, path));
    execFileSync("diff", ["-r", "--no-dereference", unpacked, made.ws.path]);

    await ui.pick("Files", "src");
    await ui.pick("Snapshots", "base");
    await ui.lists("Files", ["app.js", "old.js"]);
    const folder = await ui.download("Zip");
    expect(String(execFileSync("unzip", ["-p", folder.path, "old.js"]))).toBe("old\n");
  });
});

it("marks the active, default and template snapshots of a store, and draws its branches", async (context) => {
  const ui = await fromServer(context, (await history()).root);
  await ui.lists("Snapshots", ["base template", "side", "edit default", "last active"], ".name, .mark");
  const dots = await ui.page.locator(".graph circle").evaluateAll((all) => all.map((dot) => dot.cx.baseVal.value));
  expect(dots.map((x) => x > dots[0])).toEqual([false, true, false, false]);
  await ui.page.getByLabel("Filter by name").fill("run=forty");
  await ui.lists("Snapshots", ["last"]);
  await ui.follow("#/golden");
  await ui.shows("base", "h1");
});

it("previews text, pictures and hex, and of a huge file reads only a part", async (context) => {
  const ui = await fromDisk(context, (await history()).file);
  await ui.pick("Files", "data.bin");
  await ui.shows(DATA.subarray(0, 8).toString("hex").match(/../g).join(" "), ".hex");
  await ui.shows("Only the first part of its 4.4 MiB is shown");
  // Firefox's driver cannot run code in a worker.
  if (!IS_FIREFOX) expect(await ui.bytesRead()).toBeLessThan(1_400_000);

  await ui.pick("Files", "run.log");
  await eventually(async () => (await ui.lines())[0]).toBe("line 1");
  await ui.press("End");
  await eventually(async () => (await ui.lines()).at(-1)).toBe("line 100000");

  await ui.pick("Files", "shot.png");
  await eventually(() => ui.page.locator("img").evaluate((image) => image.naturalWidth)).toBe(
    PICTURE.readUInt32BE(16),
  );
  await ui.press("Hex");
  await ui.shows("89 50 4e 47");
});

it("takes a dropped file, and is used by keyboard alone", async (context) => {
  const { file } = await history();
  const ui = await fromDisk(context);
  // Only Chromium's driver can drop a file, and set the system's theme.
  const devtools = IS_FIREFOX ? await ui.choose(file) : await ui.page.context().newCDPSession(ui.page);
  const data = { items: [], files: [file], dragOperationsMask: 1 };
  for (const type of IS_FIREFOX ? [] : ["dragEnter", "dragOver", "drop"])
    await devtools.send("Input.dispatchDragEvent", { type, x: 300, y: 300, data });
  await ui.lists("Files", ROOT);

  await ui.type("l", "Enter");
  await ui.lists("Files", ["app.js", "link", "new.js", "pipe"]);
  await ui.type("ArrowDown", "j", "Enter");
  await eventually(() => ui.lines()).toEqual(["new"]);
  await ui.type("Escape");
  await eventually(() => ui.lines()).toEqual([]);
  await ui.type("ArrowLeft");
  await ui.lists("Files", ROOT);
  await ui.type("[");
  await ui.shows("edit", "h1");
  await ui.type("s", "ArrowUp");
  await ui.shows("side", "h1");
  await ui.type("2");
  await ui.lists("Changes", ["side.txt"]);
  await ui.type("/", "x", "y");
  await ui.shows('No changed path holds "xy"');

  if (IS_FIREFOX) return;
  const background = () => ui.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await ui.page.emulateMedia({ colorScheme: "dark" });
  expect(await background()).not.toBe(light);
  await ui.press("Light or dark");
  expect(await background()).toBe(light);
});

it("keeps its place in the address, whatever bytes a name holds", async (context) => {
  const made = await sandbox({ "a #?%41&/plain": "plain\n" });
  const [folder, odd] = ["a #?%41&", "caf\udce9\n日本"];
  fs.writeFileSync(bytesOf(join(made.ws.path, folder, odd)), "found\n");
  await made.ws.snapshot({ name: "first" });
  const file = await imageOfAll(made);
  const ui = await fromDisk(context, file);
  await ui.pick("Files", folder);
  await ui.pick("Files", "caf\\xe9\\n日本");
  await eventually(() => ui.lines()).toEqual(["found"]);

  await ui.page.reload();
  await ui.choose(file);
  await eventually(() => ui.lines()).toEqual(["found"]);
  await ui.page.goBack();
  await eventually(() => ui.lines()).toEqual([]);

  await ui.follow("#/first/files/a%20%23%3F%2541%26");
  await ui.lists("Files", ["caf\\xe9\\n日本", "plain"]);
  await ui.follow("#/first/files/gone/");
  await ui.shows("Not in this snapshot");
  await ui.follow("#/second");
  await ui.shows("No such snapshot here");
});

it("holds only the rows in sight of a long folder, and sorts it", async (context) => {
  const names = Array.from({ length: 5000 }, (_, i) => `f${String(i).padStart(4, "0")}`);
  const made = await sandbox({ ...Object.fromEntries(names.map((name) => [name, ""])), f2500: "the largest" });
  await made.ws.snapshot();
  const ui = await fromDisk(context, await imageOfAll(made));
  await ui.shows("5,000 items");
  await ui.type("l", "End");
  await ui.shows("f4999");
  expect(await rowsOf(ui.page, "Files").count()).toBeLessThan(60);
  await ui.press("Size");
  await ui.type("l", "Home");
  await eventually(() => rowsOf(ui.page, "Files").first().innerText()).toContain("f2500");
});

it("is one file of under 400 KiB, with the licences of what it bundles", () => {
  const page = fs.readFileSync(INSPECTOR);
  expect(page.length).toBeLessThan(400 * 1024);
  for (const name of ["preact", "fzstd", "fflate", "@noble/hashes", "diff", "d3-hierarchy", "lru-cache"])
    expect(String(page)).toMatch(new RegExp(`^${name} \\d.*\n\n\\S`, "m"));
});
