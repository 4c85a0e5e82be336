/**
 * The current view, which is stored in the URL as `#/SNAPSHOT/TAB/PATH?area=state&against=SNAPSHOT&search=TEXT`.
 */
import { useEffect, useState } from "preact/hooks";
import type { Area } from "../../index.js";
import { type ByteString, toHex } from "../../layers/encoding/bytes.js";
import { fromText, toText } from "../../layers/encoding/paths.js";

export const TABS = ["files", "changes", "space", "details"] as const;

/** The value of `against` that means the empty state. */
export const NOTHING = "-";

export interface Route {
  /** An id, a name or an id prefix. If it is empty, the page shows the newest snapshot. */
  snapshot: string;
  tab: (typeof TABS)[number];
  area: Area;
  /** A folder that is open ends in a slash, unless it is the root. Any other path is selected in its folder. */
  path: string;
  /** What the changes are shown against. Empty for the parent. */
  against: string;
  search: string;
}

/** `encodeURIComponent` cannot be used, since it rejects names that are not UTF-8. */
function encode(text: string): string {
  return fromText(text).replace(/[^\w.~@+-]/g, (byte) => `%${toHex(byte)}`);
}

function decode(text: string): string {
  const byteOf = (_all: string, hex: string): string => String.fromCharCode(Number.parseInt(hex, 16));
  return toText(fromText(text).replace(/%([0-9a-f]{2})/gi, byteOf) as ByteString);
}

function parseRoute(hash: string): Route {
  const [pathname = "", query = ""] = hash.replace(/^#\/?/, "").split("?");
  const [snapshot = "", tab, ...names] = pathname.split("/").map(decode);
  const options = new Map(query.split("&").map((pair) => pair.split("=").map(decode) as [string, string]));
  return {
    snapshot,
    tab: TABS.find((each) => each === tab) ?? "files",
    area: options.get("area") === "state" ? "state" : "files",
    path: names.join("/"),
    against: options.get("against") ?? "",
    search: options.get("search") ?? "",
  };
}

export function hrefOf({ snapshot, tab, area, path, against, search }: Route): string {
  const query = Object.entries({ area: area === "files" ? "" : area, against, search })
    .filter(([, value]) => value !== "")
    .map(([name, value]) => `${name}=${encode(value)}`)
    .join("&");
  return `#/${[snapshot, tab, ...path.split("/")].map(encode).join("/")}${query && `?${query}`}`;
}

/** Use "replace" for navigation that only follows the cursor or typing, so that Back skips it. */
export function go(route: Route, how: "assign" | "replace" = "assign"): void {
  location[how](hrefOf(route));
}

export function useRoute(): Route {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = (): void => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return parseRoute(hash);
}

/** The top of a tab. */
export function atTab(route: Route, tab: Route["tab"]): Route {
  return { ...route, tab, path: "", against: "", search: "" };
}

/** The folder that a route's path opens or is in, without a trailing slash. */
export function folderOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

/** The route's path that opens a folder. */
export function inside(folder: string): string {
  return folder === "" ? "" : `${folder}/`;
}
