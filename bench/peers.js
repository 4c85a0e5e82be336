/** The programs that varve is measured against, with their default settings. */
import { spawnSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { shell } from "./shell.js";
import { bytesIn } from "./trees.js";

function versionOf(program, flag = "--version") {
  const { stdout } = spawnSync(program, [flag], { encoding: "utf8" });
  return stdout?.match(/\d+(\.\d+)+/)?.[0] ?? null;
}

/** Null for a program that is not on the PATH. */
export const VERSIONS = {
  git: versionOf("git"),
  restic: versionOf("restic", "version"),
  tar: versionOf("tar"),
  zstd: versionOf("zstd"),
};

export function isMissing(peer) {
  return VERSIONS[peer] === null || (peer === "tar" && isMissing("zstd"));
}

/** Uses the plumbing commands, which are git's fastest and start no gc in the background. */
export class Git {
  constructor(path, tree) {
    this.path = path;
    this.tree = tree;
  }

  #run(script, args, env) {
    const own = { GIT_DIR: this.path, GIT_WORK_TREE: this.tree, GIT_INDEX_FILE: join(this.path, "index") };
    const noConfig = { GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1" };
    return shell(script, args, { cwd: env?.GIT_WORK_TREE ?? this.tree, env: { ...own, ...noConfig, ...env } });
  }

  /** A .gitattributes file in the corpus must not make git convert what it stores. */
  init() {
    return this.#run(`git init -q
      mkdir -p "$GIT_DIR/info"
      echo '* -text -ident -working-tree-encoding' > "$GIT_DIR/info/attributes"`);
  }

  async snapshot() {
    const { seconds, output } = await this.#run("git add -A -f; git write-tree");
    return { seconds, id: output };
  }

  revert(id) {
    return this.#run('git read-tree -u --reset "$1"; git clean -fdxq', [id]);
  }

  fork(id, to) {
    mkdirSync(to);
    return this.#run('git read-tree -u --reset "$1"', [id], { GIT_WORK_TREE: to, GIT_INDEX_FILE: `${to}.index` });
  }

  bytes() {
    return bytesIn(this.path);
  }
}

export class Restic {
  constructor(path, tree, env = {}) {
    this.path = path;
    this.tree = tree;
    this.env = env;
  }

  #run(script, args) {
    const env = {
      RESTIC_REPOSITORY: join(this.path, "repository"),
      RESTIC_CACHE_DIR: join(this.path, "cache"),
      RESTIC_PASSWORD: "bench",
      ...this.env,
    };
    return shell(script, args, { cwd: this.tree, env });
  }

  /** Older versions can only write a whole tree. */
  static get canRevert() {
    return VERSIONS.restic?.localeCompare("0.17", "en", { numeric: true }) >= 0;
  }

  init() {
    return this.#run("restic init -q");
  }

  async snapshot() {
    const { seconds, output } = await this.#run("restic backup -q --json .");
    return { seconds, id: JSON.parse(output.split("\n").at(-1)).snapshot_id };
  }

  revert(id, tree) {
    return this.#run('restic restore -q "$1" --target "$2" --overwrite if-changed --delete', [id, tree]);
  }

  fork(id, to) {
    return this.#run('restic restore -q "$1" --target "$2"', [id, to]);
  }

  forget(ids) {
    return this.#run('restic forget -q "$@"', ids);
  }

  gc() {
    return this.#run("restic prune -q");
  }

  check() {
    return this.#run("restic check -q --read-data");
  }

  /** Its cache is not counted. */
  bytes() {
    return bytesIn(join(this.path, "repository"));
  }
}

export function tar(tree, archive) {
  return shell('tar -cf - -C "$1" . | zstd -q -1 -T2 -o "$2"', [tree, archive]);
}

export function untar(archive, to) {
  mkdirSync(to);
  return shell('zstd -dc "$1" | tar -xf - -C "$2"', [archive, to]);
}
