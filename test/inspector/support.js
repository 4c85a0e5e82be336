/** One browser for a test file, and pages in it that fail their test if they throw, or ask for what they should not. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { exportImage } from "varve";
import { afterAll, expect, onTestFinished } from "vitest";
import { INSPECTOR, launchChromium, openFromDisk, rowsOf } from "../../bench/browser.js";
import { commandLine } from "../cli/run.js";
import { needsPrograms } from "../support/needs.js";

/** Like the tests' own limit, this only catches a hang. */
const PATIENCE = { timeout: 45_000 };

let browser;
afterAll(async () => (await browser)?.close());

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

  constructor(page, home) {
    this.page = page;
    page.setDefaultTimeout(PATIENCE.timeout);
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

  async download(button) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.press(button)]);
    const path = await download.path();
    return { name: download.suggestedFilename(), path, bytes: readFileSync(path) };
  }
}

async function newInspector(context, home) {
  needsPrograms(context, "chromium");
  browser ??= launchChromium();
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
