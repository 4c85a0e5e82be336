/** Runs a round as a user without root's powers. */
import { execFileSync, fork } from "node:child_process";
import { once } from "node:events";
import { chownSync, copyFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const PROJECT = fileURLToPath(new URL("../..", import.meta.url));

/** Undefined if this process is such a user already. */
export const ORDINARY_USER = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined;

/** The user may not be allowed to read the checkout, or Node itself. */
function copyProject(target) {
  const { packages } = JSON.parse(readFileSync(join(PROJECT, "package-lock.json"), "utf8"));
  const needed = Object.keys(packages).filter(
    (path) => path !== "" && !packages[path].dev && !/@aws|@smithy/.test(path) && existsSync(join(PROJECT, path)),
  );
  mkdirSync(target);
  const paths = ["package.json", "dist", "stress", ...needed];
  execFileSync("cp", ["--recursive", "--dereference", "--parents", ...paths, target], { cwd: PROJECT });
  copyFileSync(process.execPath, join(target, "node"));
  execFileSync("chmod", ["-R", "a+rX", target]);
}

export async function playAsUser({ log, ...round }) {
  const project = `${round.root}-project`;
  copyProject(project);
  chownSync(round.root, ORDINARY_USER.uid, ORDINARY_USER.gid);
  const child = fork(join(project, "stress/live/user-process.js"), [JSON.stringify(round)], {
    ...ORDINARY_USER,
    cwd: round.root,
    execPath: join(project, "node"),
    env: { PATH: process.env.PATH, HOME: round.root },
  });
  let results;
  child.on("message", (message) => {
    if ("line" in message) log(message.line);
    else results = message.results;
  });
  const [code, signal] = await once(child, "close");
  if (!results) throw new Error(`The ordinary user's process ended with ${signal ?? `status ${code}`}.`);
  return results;
}
