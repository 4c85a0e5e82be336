/** The system's Chromium, and the inspector in it. The inspector's tests use it too. */
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export const INSPECTOR = new URL("../dist/inspector.html", import.meta.url);

/** It can resolve no name, so that neither the browser nor a faulty page can reach beyond this machine. */
export function launchChromium() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium || echo chromium"], {
    encoding: "utf8",
  }).trim();
  return chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"] });
}

/** Runs in the page, before its own script. It makes each worker count the bytes that it reads from files. */
function countReads() {
  const counter = `{
    const { arrayBuffer } = Blob.prototype;
    self.bytesRead = 0;
    Blob.prototype.arrayBuffer = function () { self.bytesRead += this.size; return arrayBuffer.call(this); };
  }`;
  globalThis.Blob = class extends Blob {
    constructor(parts, options) {
      super(options?.type === "text/javascript" ? [counter, ...parts] : parts, options);
    }
  };
}

/** Opens the inspector from disk. Resolves to a function that tells how much it has read of its image so far. */
export async function openFromDisk(page, link = "") {
  await page.addInitScript(countReads);
  await page.goto(INSPECTOR.href + link);
  return async () => {
    const bytes = await page.workers()[0].evaluate(() => globalThis.bytesRead);
    if (!(bytes > 0)) throw new Error("The page's reads were not counted.");
    return bytes;
  };
}

export function rowsOf(page, list) {
  return page.getByRole("listbox", { name: list, exact: true }).getByRole("option");
}
