/**
 * How files quote a directory's path, and how to replace that path. All strings here are byte strings, like `Path`.
 */
import { posix } from "node:path";
import { invalid } from "../../errors.js";

/** Replaces `from` with `to` wherever the text refers to that directory or a path inside it. */
export type Rewrite = (text: string, from: string, to: string) => string;

type Quote = "" | "'" | '"';
/** A path as it is written outside quotes, and inside each kind of quote. */
type Spelling = (path: string) => Record<Quote, string>;

/** The characters allowed before and after a path, so that neither `/old/app` nor `/app2` matches `/app`. */
const BEFORE = /(?:^|[\s"'=:;,([!]|file:\/\/)$/;
const AFTER = /^(?:$|[/"':;,)\]\r\n\t])/;

/** Returns the quote that is still open after `start`, the first part of a line. */
function quoteAt(start: string): Quote {
  let open: Quote = "";
  for (let at = 0; at < start.length; at++) {
    const char = start[at];
    if (char === "\\" && open !== "'") at++;
    else if (char === open) open = "";
    else if (open === "" && (char === "'" || char === '"')) open = char;
  }
  return open;
}

function rewriter(spell: Spelling): Rewrite {
  return (text, from, to) => {
    const [old, fresh] = [spell(from), spell(to)];
    const spellings = [...new Set(Object.values(old))].sort((a, b) => b.length - a.length);
    const pattern = new RegExp(spellings.map((each) => each.replace(/[^\w/]/g, "\\$&")).join("|"), "g");
    return text.replace(pattern, (found, at: number) => {
      const start = text.slice(text.lastIndexOf("\n", at) + 1, at);
      if (!BEFORE.test(start.slice(-8)) || !AFTER.test(text.charAt(at + found.length))) return found;
      if (/[\r\n]/.test(to))
        throw invalid(
          "A path with a line break cannot be written into scripts. Choose another, or pass relocate: false.",
          { argument: "relocate" },
        );
      // An apostrophe in a comment does not open a quote, so the quoting must also agree with the spelling that was
      // found.
      const quotes = [quoteAt(start), "", '"', "'"] as const;
      return fresh[quotes.find((quote) => old[quote] === found) ?? ""];
    });
  };
}

const everywhere = (spelt: string): Record<Quote, string> => ({ "": spelt, "'": spelt, '"': spelt });

export const plain = rewriter(everywhere);

const inSingleQuotes = (path: string): string => path.replaceAll("'", `'"'"'`);

export const shell = rewriter((path) => ({
  "": /^[\w@%+=:,./-]*$/.test(path) ? path : `'${inSingleQuotes(path)}'`,
  "'": inSingleQuotes(path),
  '"': path.replace(/[$`"\\]/g, "\\$&"),
}));

/** The string literals of Python and JSON, and YAML's plain values. */
export const literals = rewriter((path) => ({
  "": path,
  "'": path.replace(/['\\]/g, "\\$&"),
  '"': path.replace(/["\\]/g, "\\$&"),
}));

export const url = rewriter((path) =>
  everywhere(
    path.replace(/[^\w./~-]/g, (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`),
  ),
);

export const gitConfig = rewriter((path) => {
  const escaped = path.replace(/["\\]/g, "\\$&");
  return { ...everywhere(escaped), "": /[#;]/.test(path) ? `"${escaped}"` : escaped };
});

const prefix: Rewrite = (target, from, to) =>
  `${target}/`.startsWith(`${from}/`) ? to + target.slice(from.length) : target;

/** Whether a symlink can name the workspace's directory: it is absolute, or climbs out of the workspace. */
export function leadsOutside(link: string, target: string): boolean {
  return target.startsWith("/") || (target.includes("../") && posix.join(link, "..", target).startsWith("../"));
}

/**
 * Rewrites a symlink's target. This includes a relative target that leaves the workspace and enters it again, like
 * `../app/src`.
 */
export function linkTarget(link: string): Rewrite {
  return (target, from, to) => {
    if (target.startsWith("/") || !leadsOutside(link, target)) return prefix(target, from, to);
    const reached = posix.join(from, link, "..", target);
    const inFork = prefix(reached, from, to);
    return inFork === reached
      ? target
      : "../".repeat(link.split("/").length) + posix.basename(to) + inFork.slice(to.length);
  };
}

/** The longest `#!` line before Linux 5.1. pip uses the same limit. */
const MAX_SHEBANG = 127;
/**
 * Lines that sh reads as a command, and Python as a string. Installers write them if the path does not fit in a
 * `#!` line.
 */
const BY_SHELL = /^(#!\/bin\/sh\n'''exec' )(.*)/;

/** Rewrites only the path of a script's interpreter. */
export const interpreter: Rewrite = (text, from, to) => {
  if (BY_SHELL.test(text)) return text.replace(BY_SHELL, (_, start, command) => start + shell(command, from, to));
  const [line = ""] = /^#![^\n]*/.exec(text) ?? [];
  const fresh = plain(line, from, to);
  const [, program, flags] =
    (line.startsWith(`#!${from}/`) && /^(\S*\/(?:python|pypy)[^\s/]*)(.*)$/.exec(line.slice(2 + from.length))) ||
    [];
  if (program === undefined || (!/\s/.test(to) && fresh.length <= MAX_SHEBANG))
    return fresh + text.slice(line.length);
  const command = shell(`"/old${program}"`, "/old", to);
  return `#!/bin/sh\n'''exec' ${command}${flags} "$0" "$@"\n' '''${text.slice(line.length)}`;
};

/**
 * The type codes of strings in Python's marshal format. The high bit only means that the string is referenced
 * elsewhere.
 */
const [SHORT_ASCII, LONG] = [/[zZ\xfa\xda]/, /[aAut\xe1\xc1\xf5\xf4]/];

/**
 * Rewrites the strings in a `.pyc` file that begin with the path. Python keeps using that file as long as the
 * source has the same size and mtime, which a relocated source may have.
 */
export const bytecode: Rewrite = (text, from, to) => {
  let [result, done] = ["", 0];
  for (let at = text.indexOf(from); at >= 0; at = text.indexOf(from, Math.max(done, at + 1))) {
    const isShort = SHORT_ASCII.test(text.charAt(at - 2));
    if (!isShort && !LONG.test(text.charAt(at - 5))) continue;
    const start = at - (isShort ? 2 : 5);
    const length = isShort ? text.charCodeAt(at - 1) : Buffer.from(text.slice(at - 4, at), "latin1").readUInt32LE();
    const string = prefix(text.slice(at, at + length), from, to);
    const staysShort = isShort && string.length < 256 && !/[\x80-\xff]/.test(string);
    const header = Buffer.alloc(staysShort ? 2 : 5);
    header[0] = staysShort ? text.charCodeAt(start) : (text.charCodeAt(start) & 0x80) | "u".charCodeAt(0);
    header.writeUIntLE(string.length, 1, header.length - 1);
    result += text.slice(done, start) + header.toString("latin1") + string;
    done = at + length;
  }
  return result + text.slice(done);
};
