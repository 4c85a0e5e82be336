/** Directories that between them hold everything a snapshot keeps. */
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { vi } from "vitest";
import { noise } from "../support/bytes.js";
import { bytesOf, setXattr } from "../support/disk.js";
import { needsRoot } from "../support/needs.js";
import { write } from "../support/sandbox.js";

export const KiB = 1024;
export const MiB = 1024 * KiB;

/** `count` small files, a hundred to a directory. */
export function manyFiles(count, text = "file") {
  return Object.fromEntries(
    Array.from({ length: count }, (_, i) => [`d${Math.floor(i / 100)}/f${i}`, `${text} ${i}`]),
  );
}

/** To the nanosecond, which `node:fs` cannot: `time` is such as "1700000000.123456789". */
export function setMtime(path, time) {
  execFileSync("touch", ["--no-dereference", "-m", "-d", `@${time}`, path]);
}

/** Waits until the filesystem's clock has moved on, so that what was written before is no longer in doubt. */
export async function nextTick(directory) {
  const path = join(directory, "clock");
  const now = () => {
    fs.writeFileSync(path, "");
    const { ctimeNs } = fs.statSync(path, { bigint: true });
    fs.rmSync(path);
    return ctimeNs;
  };
  const start = now();
  await vi.waitUntil(() => now() > start, { interval: 5, timeout: 60_000 });
}

/** A file of holes, but for some `[offset, bytes]`. */
export function writeSparse(path, size, islands) {
  const descriptor = fs.openSync(path, "w");
  fs.ftruncateSync(descriptor, size);
  for (const [offset, bytes] of islands) fs.writeSync(descriptor, bytes, 0, bytes.length, offset);
  fs.closeSync(descriptor);
}

/** The xattr of the ACL `u::rwx,u:1234:r-x,g::r-x,m::r-x,o::---`. */
export const ACL = Buffer.from(
  "02000000 01000700ffffffff 02000500d2040000 04000500ffffffff 10000500ffffffff 20000000ffffffff".replaceAll(
    " ",
    "",
  ),
  "hex",
);
/** The xattr of `cap_net_raw=ep`. */
const CAPABILITY = Buffer.from("0100000200200000000000000000000000000000", "hex");

/** Each fills a directory. `at` gives a path in it. */
const MAKERS = {
  "files of every size around a chunk's limits": (at) => {
    for (const size of [0, 1, 4095, 4096, 64 * KiB, 64 * KiB + 1, 256 * KiB, 256 * KiB + 1, 3 * MiB, 4 * MiB + 1]) {
      fs.writeFileSync(at(`noise-${size}`), noise(size, size));
      fs.writeFileSync(at(`zeros-${size}`), Buffer.alloc(size));
    }
  },
  "empty directories": (at) => write(at(""), { "empty/": "", "a/b/c/": "" }),
  "symlinks that are relative, absolute, dangling or loops": (at) => {
    write(at(""), { "d/f": "text" });
    const targets = {
      relative: "d/f",
      directory: "d",
      absolute: at(".."),
      dangling: "../no//where/",
      loop: "loop",
    };
    for (const [name, target] of Object.entries(targets)) fs.symlinkSync(target, at(name));
    fs.symlinkSync(Buffer.from([0xff, 0x2f, 0xfe]), at("bytes"));
  },
  "hard links across directories, to large files and to symlinks": (at) => {
    write(at(""), { "z/one": "shared", "a/": "", "a.b/": "", twin: "shared", large: noise(5 * MiB, 0) });
    fs.symlinkSync("twin", at("link"));
    const names = { "a/two": "z/one", "a.b/three": "z/one", "a/large": "large", "z/link": "link" };
    for (const [name, existing] of Object.entries(names)) fs.linkSync(at(existing), at(name));
  },
  "a FIFO that has no writer": (at) => execFileSync("mkfifo", ["-m", "640", at("fifo")]),
  "holes at the start, in the middle and at the end": (at) => {
    writeSparse(at("small"), 100 * KiB, [[50 * KiB + 1, noise(10, 0)]]);
    writeSparse(at("large"), 9 * MiB, [
      [MiB - 1, noise(300 * KiB, 0)],
      [6 * MiB, noise(1, 0)],
    ]);
    writeSparse(at("last-byte"), 5 * MiB, [[5 * MiB - 1, noise(1, 0)]]);
  },
  "all mode bits": (at) => {
    for (const mode of [0o400, 0o600, 0o666, 0o755, 0o2755, 0o4755, 0o7777]) {
      write(at(""), { [`file-${mode}`]: "text", [`directory-${mode}/inner`]: "text" });
      fs.chmodSync(at(`file-${mode}`), mode);
      fs.chmodSync(at(`directory-${mode}`), mode | 0o100);
    }
  },
  "mtimes in nanoseconds, before 1970 and after 2038": (at) => {
    write(at(""), { "d/exact": "", early: "", epoch: "", late: "" });
    fs.symlinkSync("late", at("link"));
    const times = {
      "d/exact": "1700000000.123456789",
      early: "-1.5",
      epoch: 0,
      late: 4e9,
      link: "5.000000001",
      d: 7,
    };
    for (const [path, time] of Object.entries(times)) setMtime(at(path), time);
  },
  "xattrs, also on what is read-only": (at) => {
    write(at(""), { "d/f": "text" });
    setXattr(at("d"), "user.empty", "");
    setXattr(at("d/f"), "user.binary", noise(300, 0));
    setXattr(at("d/f"), "user.\udcff", "a name that is not UTF-8");
    fs.chmodSync(at("d/f"), 0o444);
    fs.chmodSync(at("d"), 0o555);
  },
  "ACLs, with no default ACL passed on": (at) => {
    write(at(""), { "d/plain": "text", "d/sub/": "", guarded: "text" });
    setXattr(at("guarded"), "system.posix_acl_access", ACL);
    setXattr(at("d"), "system.posix_acl_default", ACL);
  },
  "odd names": (at) => {
    const names = [
      "雪の層",
      " lead",
      "trail ",
      "new\nline",
      "back\\slash",
      "[x]",
      "__proto__",
      "constructor",
      "...",
    ];
    const notText = ["\udcff\udcfe", "caf\udce9", "\udced\udca0\udc80", "\udcc0\udcaf"];
    for (const name of [...names, ...notText, "\u00e9", "e\u0301", "\ufeffmark", "😀", "-rf", "n".repeat(255)]) {
      fs.mkdirSync(bytesOf(at(name)));
      fs.writeFileSync(bytesOf(at(`${name}/${name}`)), bytesOf(name));
    }
  },
  "a path longer than PATH_MAX": (at) => {
    // Built from the inside out, so that no call is given a long path.
    write(at(""), { "deep/leaf": "text" });
    fs.linkSync(at("deep/leaf"), at("shallow"));
    for (let level = 0; level < 25; level++) {
      fs.mkdirSync(at("outer"));
      fs.renameSync(at("deep"), at(`outer/${"n".repeat(200)}`));
      fs.renameSync(at("outer"), at("deep"));
    }
  },
};

const ROOT_MAKERS = {
  devices: (at) => {
    // Major numbers that are set aside for local use, so that no driver answers them.
    execFileSync("mknod", [at("char"), "c", "60", "70000"]);
    execFileSync("mknod", ["-m", "600", at("block"), "b", "61", "1"]);
  },
  "owners, along with setuid bits and capabilities": (at) => {
    write(at(""), { "d/tool": "text", "shut/secret": "text" });
    fs.symlinkSync("d", at("link"));
    for (const path of ["d", "d/tool", "link"]) fs.lchownSync(at(path), 1234, 4_000_000_000);
    fs.chmodSync(at("d/tool"), 0o6755);
    setXattr(at("d/tool"), "security.capability", CAPABILITY);
    setXattr(at("link"), "trusted.note", "on a symlink");
    for (const path of ["shut/secret", "shut"]) fs.chmodSync(at(path), 0);
  },
};

export const SPECIMENS = Object.entries({ ...MAKERS, ...ROOT_MAKERS }).map(([name, make]) => [
  name,
  (context, directory) => {
    if (name in ROOT_MAKERS) needsRoot(context);
    make((path) => join(directory, path));
  },
]);
