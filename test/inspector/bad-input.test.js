import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { exportImage } from "varve";
import { expect, it, onTestFinished } from "vitest";
import { noise } from "../support/bytes.js";
import { sandbox, write } from "../support/sandbox.js";
import { eventually, fromDisk, fromServer, imageOfAll } from "./support.js";

/** A server of the test's own, which stands for everywhere else. */
async function outside() {
  const hits = [];
  const server = createServer((request, response) => response.end(String(hits.push(request.url))));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return { url: `http://127.0.0.1:${server.address().port}/`, hits };
}

it.for([
  ["from disk", async (context, made) => fromDisk(context, await imageOfAll(made))],
  ["served", (context, { root }) => fromServer(context, root)],
])("names, labels and contents that hold markup stay text, %s", async ([, open], context) => {
  const { url, hits } = await outside();
  const name = "<img src=x onerror=alert(1)>";
  const html = `</span><script>alert(2)</script><img src="${url}">`;
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" onload="alert(3)"><image href="${url}"/></svg>`;
  const files = { [`${name}/page.html`]: html, "a.svg": svg, "b.png": svg, "c\u202egnp.exe": "\x1b[2J\u202e" };
  const made = await sandbox(files, {
    compat: { [name]: html },
    config: { html },
    exclude: ["<svg onload=alert(4)>"],
  });
  await made.ws.snapshot({ name, description: html, labels: { [name]: svg } });
  const ui = await open(context, made);
  const strangers = () => ui.page.locator("img, script, iframe, object, svg:not(.icon, .graph)").count();

  await ui.lists("Snapshots", [name]);
  await ui.lists("Files", [name, "a.svg", "b.png", "c\\u202egnp.exe"]);
  const previews = { "a.svg": svg, "c\\u202egnp.exe": "\\x1b[2J\\u202e", "b.png": svg };
  for (const [file, text] of Object.entries(previews)) {
    await ui.pick("Files", file);
    await eventually(() => ui.lines()).toEqual([text]);
  }
  const screens = { 2: html, 3: "page.html", 4: svg };
  for (const [key, text] of Object.entries(screens)) {
    await ui.type(key);
    await ui.shows(text, ".pane, .details");
    // The page's own script.
    expect(await strangers()).toBe(1);
  }
  expect(ui.mishaps).toEqual([]);

  // Even code in the page could not get out.
  const attempt = (address) => fetch(address, { mode: "no-cors" }).then(() => "sent", String);
  expect(await ui.page.evaluate(attempt, url)).toMatch(/Failed to fetch|NetworkError/);
  await eventually(() => ui.mishaps.join()).toMatch(/Content.Security.Policy/);
  expect(hits).toEqual([]);
  await ui.page.close();
  ui.mishaps.length = 0;
});

const [FIRST, SECOND] = [noise(1_200_000, 1), noise(1_200_000, 2)];

/** Two snapshots, whose large files lie in frames of their own. */
async function twoLayers() {
  const made = await sandbox({ "first.bin": FIRST, "kept/note.txt": "kept\n" });
  await made.ws.snapshot({ name: "one" });
  write(made.ws.path, { "second.bin": SECOND, "added/news.txt": "news\n" });
  await made.ws.snapshot({ name: "two" });
  const file = await imageOfAll(made);
  const bytes = fs.readFileSync(file);
  const variant = (name, content) => {
    write(made.root, { [name]: content });
    return join(made.root, name);
  };
  const flipped = (at) => variant("flipped", Buffer.from(bytes).fill(bytes[at] ^ 1, at, at + 1));
  return { ...made, file, bytes, variant, flipped };
}

it("a file that cannot be opened is told why, and another can be chosen", async (context) => {
  const { file, bytes, variant, flipped } = await twoLayers();
  const ui = await fromDisk(context);
  const causes = [
    [variant("empty", ""), "It is not a varve image"],
    [variant("cut", bytes.subarray(0, 200)), "it is cut short"],
    [variant("notes.txt", "Some notes, and no image"), "It is not a varve image"],
    [flipped(100), "its manifest does not match its hash"],
    [variant("newer", Buffer.from(bytes).fill(9, 8, 9)), "has format version 9"],
  ];
  for (const [path, cause] of causes) {
    await ui.choose(path);
    await ui.shows(cause, "[role=alert]");
  }
  await ui.choose(file);
  await ui.pick("Snapshots", "one");
  await ui.lists("Files", ["kept", "first.bin"]);

  fs.rmSync(file);
  await ui.pick("Files", "first.bin");
  await ui.shows("was moved or changed since it was chosen");
});

it("damage is named where it is met and by verify, is never saved, and leaves the rest readable", async (context) => {
  const { bytes, flipped } = await twoLayers();
  const ui = await fromDisk(context, flipped(bytes.indexOf(SECOND.subarray(1000, 1032))));
  await ui.pick("Files", "second.bin");
  await ui.shows("an object does not match its hash", "[role=alert]");
  await ui.press("Download");
  await ui.shows('Nothing was saved. Cannot read "second.bin"');
  await ui.press("Dismiss");
  await ui.press("Zip");
  await ui.shows('Nothing was saved. Cannot read "second.bin"');

  await ui.pick("Files", "first.bin");
  await ui.shows("first.bin", ".pane");
  expect((await ui.download("Download")).bytes.equals(FIRST)).toBe(true);
  expect(ui.saved()).toEqual(["first.bin"]);

  await ui.press("Verify");
  await ui.shows("Found 2 problems");
  await ui.shows("the file does not match its checksum");
  await ui.page.getByRole("dialog").getByRole("link", { name: "second.bin" }).click();
  await ui.shows("This part of the image is damaged", ".pane");
});

it.for([
  ["from disk", (context, _root, file) => fromDisk(context, file)],
  ["served", fromServer],
])("an image that was cut short shows all that is left of it, %s", async ([, open], context) => {
  const { root, bytes, variant } = await twoLayers();
  const ui = await open(context, root, variant("cut", bytes.subarray(0, bytes.indexOf(SECOND.subarray(-64, -32)))));
  await ui.shows("This image is damaged: it is cut short");
  await ui.lists("Files", ["added", "kept", "first.bin", "second.bin"]);
  await ui.pick("Files", "first.bin");
  expect((await ui.download("Download")).bytes.equals(FIRST)).toBe(true);
  await ui.press("Verify");
  await ui.shows("second.bin", ".problems");
  expect(await ui.page.locator(".problems").innerText()).not.toContain("first.bin");
});

it("a thin image shows what it holds, and goes on past what is in its base", async (context) => {
  const { root, store } = await twoLayers();
  await exportImage(store, "two", join(root, "thin"), { since: "one" });
  const ui = await fromDisk(context, join(root, "thin"), "#/two/changes");
  await ui.lists("Changes", ["added", "news.txt", "second.bin"]);
  await eventually(() => ui.lines()).toEqual(["+news"]);
  await ui.follow("#/two/files/first.bin");
  await ui.shows("Not in this image");
  await ui.page.getByLabel("Search by name").fill(".txt");
  await ui.lists("Files", ["news.txt"]);
  await ui.shows("What is in 1 folder cannot be read");
});

it("work that would never end is cancelled, and the page is used meanwhile", async (context) => {
  const made = await sandbox({ "note.txt": "still here\n", hole: "" });
  fs.truncateSync(join(made.ws.path, "hole"), 3e9);
  for (let i = 0; i < 300; i++) fs.linkSync(join(made.ws.path, "hole"), join(made.ws.path, `same-${i}`));
  await made.ws.snapshot({ name: "vast" });
  const ui = await fromServer(context, made.root);
  await ui.shows("302 items");
  await ui.press("Zip");
  await eventually(() => ui.page.getByLabel("Downloading").evaluate(({ value }) => value)).toBeGreaterThan(0);
  await ui.pick("Files", "note.txt");
  await eventually(() => ui.lines()).toEqual(["still here"]);
  await ui.press("Cancel the download");
  // The export holds its snapshot for as long as it runs.
  await eventually(() => made.store.snapshots.remove("vast", { dryRun: true }).then(() => "free", String)).toBe(
    "free",
  );

  await ui.choose(await imageOfAll(made));
  await ui.shows("run.varve");
  await ui.press("Zip");
  await ui.pick("Files", "note.txt");
  await eventually(() => ui.lines()).toEqual(["still here"]);
  await ui.press("Cancel the download");
  await eventually(() => ui.page.locator(".toast").count()).toBe(0);
});

it("verify shows its progress, and reads no more once it is cancelled", async (context) => {
  const { root, file } = await twoLayers();
  const ui = await fromServer(context, root, file);
  await ui.lists("Files", ["added two", "kept one", "first.bin one", "second.bin two"], ".name, .layer");
  const frames = [];
  await ui.page.route(/length=\d{6}/, (route) => frames.push(route));
  await ui.press("Verify");
  await eventually(() => frames.length).toBe(1);
  await eventually(() => ui.page.getByRole("progressbar").evaluate(({ position }) => position)).toBeGreaterThan(0);
  await ui.press("Cancel");
  await ui.pick("Files", "kept");
  await ui.lists("Files", ["note.txt"]);
  await frames[0].continue();
  await (await frames[0].request().response()).finished();
  await ui.pick("Snapshots", "one");
  await ui.follow("#/two/files/added/");
  await ui.lists("Files", ["news.txt"]);
  expect(frames).toHaveLength(1);
});

it("an empty store, and a server that has stopped, are told as such", async (context) => {
  const { root, ws } = await sandbox({ "a/b": "" });
  const ui = await fromServer(context, root);
  await ui.shows("No snapshots yet");
  await ws.snapshot();
  await ui.page.reload();
  await ui.lists("Files", ["a"]);
  ui.server.child.kill("SIGINT");
  await ui.server.ended;
  await ui.pick("Files", "a");
  await ui.shows("The server does not answer");
});
