/** The inspector in Chromium, opened from disk. */
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { exportImage } from "varve";
import { INSPECTOR, launchChromium, openFromDisk, rowsOf } from "../browser.js";
import { each, race } from "../race.js";
import { compare, KiB, MiB } from "../results.js";
import { Scratch, Site } from "../site.js";
import { fastPlace } from "./history.js";
import { imageOf } from "./images.js";

/** Opening takes a fraction of a second, so it gets this many samples a run. */
const REPEATS = 3;
const SCROLL_FRAMES = 120;
/** A pause that a person takes for a freeze. */
const FROZEN_SECONDS = 0.1;

async function* inChromium(scenario) {
  const browser = await launchChromium();
  try {
    yield* scenario(browser);
  } finally {
    await browser.close();
  }
}

/** Runs in the page: from the choice of a file to the first frame after the listing has a row. */
function timeListing() {
  globalThis.listingSeconds = new Promise((resolve) => {
    let chosen;
    addEventListener("change", () => (chosen = performance.now()), { capture: true });
    new MutationObserver((_records, observer) => {
      if (!document.querySelector('[aria-label="Files"] [role=option]')) return;
      observer.disconnect();
      requestAnimationFrame(() => resolve((performance.now() - chosen) / 1000));
    }).observe(document.body, { childList: true, subtree: true });
  });
}

/** A new page that lists a folder of an image, which must have so many entries. */
async function listing(browser, file, entries) {
  const page = await browser.newPage();
  const bytesRead = await openFromDisk(page);
  await page.evaluate(timeListing);
  await page.setInputFiles("input[type=file]", file);
  await rowsOf(page, "Files")
    .and(page.locator(`[aria-setsize="${entries}"]`))
    .first()
    .waitFor();
  return { page, seconds: await page.evaluate(() => globalThis.listingSeconds), readBytes: await bytesRead() };
}

export function inspect(run) {
  return inChromium(async function* (browser) {
    const sites = { "the corpus": run.site, "100 files": Site.small(run.scratch) };
    const contenders = each(Object.keys(sites), async (name, timed) => {
      const { file } = await imageOf(sites[name]);
      const entries = readdirSync(sites[name].tree).length;
      const { page, ...sample } = await timed([file], () => listing(browser, file, entries));
      await page.close();
      return sample;
    });
    const samples = await race(run, run.runs * REPEATS, contenders);
    yield compare("inspector: time to the root listing", samples, "seconds", [
      { against: ["100 files"], atMost: 2 },
    ]);
    yield compare("inspector: bytes read for the root listing", samples, "readBytes", [{ below: 4 * MiB }]);
  });
}

/** Runs in the page: scrolls a list from top to bottom, to new rows in every frame. Gives the longest frame. */
async function scrollThrough(list, frames) {
  const nextFrame = () => new Promise(requestAnimationFrame);
  let longest = 0;
  await nextFrame();
  for (let frame = 0, last = performance.now(); frame <= frames + 1; frame++) {
    list.scrollTop = (list.scrollHeight * frame) / frames;
    await nextFrame();
    longest = Math.max(longest, performance.now() - last);
    last = performance.now();
  }
  return longest / 1000;
}

async function scrolling(run, browser, { file, entries }, list, length) {
  const samples = await race(run, run.runs, {
    async varve(timed) {
      const { page } = await listing(browser, file, entries);
      const box = page.getByRole("listbox", { name: list });
      const seconds = await timed([], () => box.evaluate(scrollThrough, SCROLL_FRAMES));
      await box.locator(`[aria-posinset="${length}"]`).waitFor();
      await page.close();
      return { seconds };
    },
  });
  const title = `inspector: longest frame while scrolling ${length} ${list.toLowerCase()}`;
  return compare(title, samples, "seconds", [{ below: FROZEN_SECONDS }]);
}

/** An operation for varve's process. */
export async function exportAll(store, { file }) {
  await exportImage(
    store,
    (await store.snapshots.list()).map(({ id }) => id),
    file,
  );
}

/** An image of `depth` snapshots, the first of which has a root of `entries` files. */
async function largeImage(scratch, entries, depth) {
  const fast = new Scratch(fastPlace(scratch));
  const site = new Site(fast);
  for (let i = 0; i < entries; i++) writeFileSync(join(site.tree, `file-${i}.txt`), i % 100 ? "" : String(i));
  const { repository, id } = await site.saved("varve");
  if (depth > 1) await repository.call("history", { from: id, length: depth - 1 });
  const file = scratch.path("image");
  await repository.call("from", { module: import.meta.url, name: "exportAll", file });
  await repository.stop();
  fast.remove();
  // The history adds one file.
  return { file, entries: depth > 1 ? entries + 1 : entries };
}

export function inspectLarge(run) {
  const { directoryEntries, depth } = run.scale;
  return inChromium(async function* (browser) {
    const page = { varve: [{ bytes: statSync(INSPECTOR).size }] };
    yield compare("inspector: size of the page", page, "bytes", [{ below: 400 * KiB }]);
    yield scrolling(run, browser, await largeImage(run.scratch, directoryEntries, 1), "Files", directoryEntries);
    yield scrolling(run, browser, await largeImage(run.scratch, 100, depth), "Snapshots", depth);
  });
}
