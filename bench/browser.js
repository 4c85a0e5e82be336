/** The system's Chromium, and the inspector in it. The inspector's tests use it too. */
import { execFileSync } from "node:child_process";
import { chromium, firefox } from "playwright-core";

export const INSPECTOR = new URL("../dist/inspector.html", import.meta.url);

function pathOf(program) {
  return execFileSync("sh", ["-c", 'command -v "$0" || echo "$0"', program], { encoding: "utf8" }).trim();
}

/** It can resolve no name, so that neither the browser nor a faulty page can reach beyond this machine. */
export function launchChromium() {
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath: pathOf("chromium"), args });
}

/** An unpatched Firefox, driven by WebDriver BiDi. It too resolves no name. */
export function launchFirefox(downloadsPath) {
  const firefoxUserPrefs = {
    "network.dns.disabled": true,
    "network.proxy.type": 0,
    "browser.download.folderList": 2,
    "browser.download.dir": downloadsPath,
    "network.captive-portal-service.enabled": false,
    "network.connectivity-service.enabled": false,
    "app.update.enabled": false,
    "app.normandy.enabled": false,
    "datareporting.policy.dataSubmissionEnabled": false,
    "toolkit.telemetry.enabled": false,
  };
  return firefox.launch({
    channel: "moz-firefox",
    executablePath: pathOf("firefox-esr"),
    firefoxUserPrefs,
    downloadsPath,
  });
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
