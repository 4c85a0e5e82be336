import { once } from "node:events";
import * as fs from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, it } from "vitest";
import { project } from "../cli/run.js";
import { readDisk } from "../support/disk.js";
import { collect, scratch, write } from "../support/sandbox.js";
import { imageOfAll, startServer } from "./support.js";

async function get(url, options = {}) {
  const [response] = await once(request(url, options).end(), "response");
  return { status: response.statusCode, headers: response.headers, body: await text(response) };
}

const asking = (url, name, question) => `${url}ask/${name}?request=${encodeURIComponent(JSON.stringify(question))}`;

/** The items of an answer, and its error if it has one. */
async function ask(url, name, question) {
  const batches = (await get(asking(url, name, question))).body.trimEnd().split("\n").map(JSON.parse);
  return { items: batches.flatMap(({ items }) => items), error: batches.at(-1).error };
}

it("answers only reads, on loopback, that bring its token and its own host", async () => {
  const { root } = await project();
  const [{ url }, other] = [await startServer(root), await startServer(root)];
  const { origin, port, pathname } = new URL(url);
  const status = async (...args) => (await get(...args)).status;
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{32}\/$/);
  const hexPort = Number(port).toString(16).toUpperCase().padStart(4, "0");
  expect(fs.readFileSync("/proc/net/tcp", "utf8")).toContain(` 0100007F:${hexPort} 00000000:0000 0A`);

  for (const path of ["", "ask/tree"]) {
    expect(await status(url + path)).toBe(200);
    expect(await status(url + path, { headers: { host: "localhost:7700" } })).toBe(200);
    for (const token of ["/", new URL(other.url).pathname, pathname.replace(/.\/$/, "/")])
      expect(await status(origin + token + path)).toBe(403);
    for (const host of ["example.test", `127.0.0.1.example.test:${port}`])
      expect(await status(url + path, { headers: { host } })).toBe(403);
    expect(await status(url + path, { headers: { origin: "http://example.test" } })).toBe(403);
    for (const method of ["POST", "PUT", "DELETE"]) expect(await status(url + path, { method })).toBe(405);
  }
  expect((await get(url.slice(0, -1))).headers.location).toBe(pathname);
  for (const path of ["ask/remove", "ask/constructor", "image?offset=0&length=1", "catalog.db"])
    expect(await status(url + path)).toBe(404);
  expect(await status(`${url}ask/tree?request={`)).toBe(400);
});

it("sends a saved file only as inert data, refuses bad questions, and changes nothing in the store", async () => {
  const html = "<script>alert(1)</script>";
  const { root, store, base } = await project({ "page.html": html });
  const before = { packs: readDisk(join(store.path, "packs")), tree: await store.snapshots.tree() };
  const { url } = await startServer(root);
  const place = { snapshot: base.id, area: "files", path: "page.html" };

  const { headers, body } = await get(asking(url, "read", place));
  expect(body).not.toContain("<script");
  expect(headers).toMatchObject({
    "content-type": "application/x-ndjson",
    "x-content-type-options": "nosniff",
    "content-security-policy": "default-src 'none'; sandbox",
  });
  expect((await ask(url, "read", place)).items.map(atob)).toEqual([html]);

  const codeOf = async (question) => (await ask(url, "read", question)).error.code;
  expect(await codeOf({ ...place, path: "../store/catalog.db" })).toBe("INVALID_ARGUMENT");
  expect(await codeOf({ ...place, start: -1 })).toBe("INVALID_ARGUMENT");
  expect(await codeOf({ ...place, snapshot: "other" })).toBe("SNAPSHOT_NOT_FOUND");
  expect(await codeOf({})).toBe("INVALID_ARGUMENT");
  expect(await ask(url, "verify", {})).toEqual({ items: [], error: undefined });
  expect({ packs: readDisk(join(store.path, "packs")), tree: await store.snapshots.tree() }).toEqual(before);
});

it("names the same layer for each path as resolve does", async () => {
  const { root, store, ws } = await project({
    "d/kept": "",
    "d/edited": "1",
    "d/back": "x",
    "d/sub/f": "",
    "d/mode": "",
  });
  fs.rmSync(join(ws.path, "d/back"));
  write(ws.path, { "d/edited": "2", "d/sub/f": "deep", edited: "elsewhere" });
  await ws.snapshot();
  write(ws.path, { "d/back": "x", "d/edited": "3", "d/sub/kept": "" });
  await ws.snapshot();
  fs.chmodSync(join(ws.path, "d/mode"), 0o700);
  const { id } = await ws.snapshot();
  const { url } = await startServer(root);

  const view = await store.snapshots.view(id);
  for (const { path, name } of await collect(view.walk())) {
    const { items } = await ask(url, "origins", {
      snapshot: id,
      area: "files",
      path: path.slice(0, -name.length).replace(/\/$/, ""),
    });
    const { from } = items.find((origin) => origin.name === name || origin.name === null);
    expect(from, path).toBe((await store.snapshots.resolve(id, path)).from);
  }
});

it("searches by part of a name, by pattern and by path", async () => {
  const { root, base } = await project({ "src/App.js": "", "src/app.json": "", "lib/src/a.js": "", "[x].aba": "" });
  const { url } = await startServer(root);
  const searches = {
    app: ["src/App.js", "src/app.json"],
    "*.js": ["src/App.js", "lib/src/a.js"],
    "a*p*n": ["src/app.json"],
    "*ab*ba": [],
    "[x]": ["[x].aba"],
    "lib/src/": ["lib/src/a.js"],
    "src/*.json": ["src/app.json"],
    "src/*.js": ["src/App.js"],
    "**/src/*.js": ["src/App.js", "lib/src/a.js"],
    "./lib/**/*.js": ["lib/src/a.js"],
    "lib/*.js": [],
    "lib/**": ["lib/src", "lib/src/a.js"],
    "s*/": ["src", "lib/src"],
    "*.{aba,js{on,x}}": ["[x].aba", "src/app.json"],
    "?.js": ["lib/src/a.js"],
    "[!b-z]pp.js": ["src/App.js"],
    "\\[x].*": ["[x].aba"],
    [`${"{a,b}".repeat(40)}${"*a".repeat(40)}`]: [],
  };
  for (const [pattern, paths] of Object.entries(searches)) {
    const { items } = await ask(url, "search", { snapshot: base.id, area: "files", path: "", pattern });
    expect(
      items.map(({ path }) => path),
      pattern,
    ).toEqual(paths);
  }
});

it("serves an image by ranges, and needs no store for it", async () => {
  const made = await project();
  const file = await imageOfAll(made);
  const { url } = await startServer(scratch(), file);
  const { body, headers } = await get(`${url}image?offset=1&length=7`);
  expect([body, headers["content-type"]]).toEqual(["arveimg", "application/octet-stream"]);
  expect((await get(`${url}image?offset=${fs.statSync(file).size}&length=9`)).body).toBe("");
  expect((await get(`${url}image?offset=-1&length=9`)).status).toBe(400);
  expect((await get(`${url}ask/tree`)).status).toBe(404);
});

it("links to the active snapshot, and ends cleanly on Ctrl-C", async () => {
  const { varve, base } = await project();
  const server = varve.start("inspect");
  await server.printed(`/#/${base.id}\n`);
  server.child.kill("SIGINT");
  expect(await server.ended).toMatchObject({ status: 0, stderr: "" });
});

it("refuses what it cannot serve", async () => {
  const { root, varve } = await project();
  const { port } = new URL((await startServer(root)).url);
  expect(varve.fails(1, "inspect", "--port", port)).toContain(`port ${port}: it is in use`);
  expect(varve.fails(2, "inspect", "--port", "70000")).toContain("at most 65535");
  expect(varve.fails(1, "inspect", "a.txt")).toContain("This is not an image");
  expect(varve.fails(1, "inspect", "missing.varve")).toContain("it does not exist");
  expect(varve.fails(1, "--store", join(root, "none"), "inspect")).toContain("There is no store");
});
