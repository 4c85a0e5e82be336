/** One browser for a test file, and pages in it that fail their test if they throw, or ask for what they should not. */
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { exportImage } from "varve";
import { afterAll, expect, onTestFinished } from "vitest";
import { INSPECTOR, launchChromium, launchFirefox, openFromDisk, rowsOf } from "../../bench/browser.js";
import { commandLine } from "../cli/run.js";
import { needsPrograms } from "../support/needs.js";

/** Like the tests' own limit, this only catches a hang. */
const PATIENCE = { timeout: 45_000 };

export const IS_FIREFOX = process.env.VARVE_TEST_BROWSER === "firefox";

/** Firefox's driver reports no download of a blob, so its files are looked for in this directory. */
const DOWNLOADS = IS_FIREFOX ? mkdtempSync(join(tmpdir(), "varve-downloads-")) : undefined;

let browser;
afterAll(async () => {
  await (await browser)?.close();
  if (DOWNLOADS) rmSync(DOWNLOADS, { recursive: true });
});

export const eventually = (read) => expect.poll(read, { ...PATIENCE, interval: 25 });

export async function imageOfAll({ root, store }) {
  const file = join(root, "run.varve");
  await exportImage(
    store,
    (await store.snapshots.list()).map(({ id }) => id),
    file,
  );
  return file;
}

/** Runs `varve inspect` for the store in `root`, or for an image. */
export async function startServer(root, ...args) {
  const server = commandLine(root).start("--json", "inspect", ...args);
  let printed = "";
  server.child.stdout.on("data", (text) => (printed += text));
  await server.printed("}\n");
  return { ...server, url: JSON.parse(printed).url };
}

/** The page, as a user handles it. */
class Inspector {
  /** Uncaught errors, refusals by the page's policy, dialogs, and requests to anywhere but its own address. */
  mishaps = [];
  #downloads = [];

  constructor(page, home) {
    this.page = page;
    page.setDefaultTimeout(PATIENCE.timeout);
    for (const name of DOWNLOADS ? readdirSync(DOWNLOADS) : []) rmSync(join(DOWNLOADS, name));
    page.on("download", (download) => this.#downloads.push(download));
    page.on("pageerror", (error) => this.mishaps.push(error.stack));
    page.on("dialog", (dialog) => this.mishaps.push(`dialog: ${dialog.message()}`));
    page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && this.mishaps.push(line.text()));
    page.context().on("request", (request) => {
      const url = request.url();
      if (!url.startsWith(home) && !/^(blob|data):/.test(url)) this.mishaps.push(`request: ${url}`);
    });
  }

  choose(file) {
    return this.page.setInputFiles("input[type=file]", file);
  }

  follow(link) {
    return this.page.evaluate((hash) => void location.assign(hash), link);
  }

  /** Waits until the rows of a list read so, in the given parts. */
  lists(list, expected, parts = ".name") {
    const read = (rows, selector) =>
      rows.map((row) => [...row.querySelectorAll(selector)].map((part) => part.textContent).join(" "));
    return eventually(() => rowsOf(this.page, list).evaluateAll(read, parts)).toEqual(expected);
  }

  pick(list, name) {
    return rowsOf(this.page, list)
      .filter({ has: this.page.locator(".name").getByText(name, { exact: true }) })
      .click();
  }

  press(name) {
    return this.page.getByRole("button", { name, exact: true }).click();
  }

  async type(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  shows(text, where = "body") {
    return eventually(async () => (await this.page.locator(where).allInnerTexts()).join("\n")).toContain(text);
  }

  /** The lines of a preview, or of a diff with their signs. */
  lines() {
    const read = (line) => (line.querySelector(".gutter")?.dataset.sign ?? "") + line.lastChild.textContent;
    return this.page.evaluate(`[...document.querySelectorAll(".line")].map(${read})`);
  }

  /** The names of the files that the page has saved. */
  saved() {
    if (!DOWNLOADS) return this.#downloads.map((download) => download.suggestedFilename());
    return readdirSync(DOWNLOADS).filter(
      (name) => !name.endsWith(".part") && statSync(join(DOWNLOADS, name), { throwIfNoEntry: false })?.size,
    );
  }

  async download(button) {
    const before = this.saved();
    await this.press(button);
    await eventually(() => this.saved()).toHaveLength(before.length + 1);
    const name = this.saved().find((each) => !before.includes(each));
    const path = DOWNLOADS ? join(DOWNLOADS, name) : await this.#downloads.at(-1).path();
    return { name, path, bytes: readFileSync(path) };
  }
}

async function newInspector(context, home) {
  needsPrograms(context, IS_FIREFOX ? "firefox-esr" : "chromium");
  browser ??= IS_FIREFOX ? launchFirefox(DOWNLOADS) : launchChromium();
  const page = await (await browser).newPage({ timezoneId: "UTC", viewport: { width: 1400, height: 900 } });
  const inspector = new Inspector(page, home);
  onTestFinished(async () => {
    await page.close();
    expect(inspector.mishaps).toEqual([]);
  });
  return inspector;
}

export async function fromDisk(context, file, link) {
  const inspector = await newInspector(context, INSPECTOR.href);
  inspector.bytesRead = await openFromDisk(inspector.page, link);
  if (file) await inspector.choose(file);
  return inspector;
}

export async function fromServer(context, root, ...args) {
  const server = await startServer(root, ...args);
  const inspector = await newInspector(context, server.url);
  await inspector.page.goto(server.url);
  return Object.assign(inspector, { server });
}
