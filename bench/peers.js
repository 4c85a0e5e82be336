/** The programs that varve is measured against, with their default settings. */
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { copy, shell } from "./shell.js";
import { bytesIn } from "./trees.js";

function versionOf(program, flag = "--version") {
  const { stdout } = spawnSync(program, [flag], { encoding: "utf8" });
  return stdout?.match(/\d+(\.\d+)+/)?.[0] ?? null;
}

/** Null for a program that is not on the PATH. */
export const VERSIONS = {
  git: versionOf("git"),
  jj: versionOf("jj"),
  restic: versionOf("restic", "version"),
  borg: versionOf("borg"),
  tar: versionOf("tar"),
  bsdtar: versionOf("bsdtar"),
  zstd: versionOf("zstd"),
  cp: versionOf("cp"),
  rsync: versionOf("rsync"),
};

export const PEER_NAMES = Object.keys(VERSIONS).filter((name) => name !== "zstd");

let leftOut = [];

export function choosePeers(names) {
  leftOut = PEER_NAMES.filter((name) => !names.includes(name));
}

export function isLeftOut(peer) {
  return leftOut.includes(peer);
}

export function isMissing(peer) {
  return isLeftOut(peer) || VERSIONS[peer] === null || (peer === "tar" && isMissing("zstd"));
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

/**
 * jj keeps its repository inside its workspace. So that the tree holds nothing of it, the workspace is the tree's
 * parent, which must hold nothing else.
 */
export class Jj {
  #home;
  #tracks = false;

  constructor(home, tree) {
    this.#home = home;
    this.tree = tree;
    this.path = join(dirname(tree), ".jj");
  }

  #run(script, args) {
    const own = { HOME: this.#home, XDG_CONFIG_HOME: this.#home, JJ_CONFIG: join(this.#home, "config.toml") };
    const env = { ...own, JJ_USER: "bench", JJ_EMAIL: "bench@localhost", GIT_CONFIG_NOSYSTEM: "1" };
    return shell(script, args, { cwd: dirname(this.tree), env });
  }

  init() {
    mkdirSync(this.#home);
    // Deleting an earlier repository would slow the steps that follow.
    if (existsSync(this.path)) renameSync(this.path, join(this.#home, "earlier"));
    return this.#run(`echo 'snapshot.max-new-file-size = 0' > "$JJ_CONFIG"
      jj git init --quiet --no-colocate`);
  }

  /** It must be told once to track ignored files, and they enter its commit with the snapshot after that. */
  async snapshot() {
    const track = this.#tracks ? "" : "jj file track --quiet --include-ignored 'all()'; ";
    const { seconds } = await this.#run(`${track}jj util snapshot --quiet`);
    this.#tracks = true;
    return { seconds, id: (await this.#run("jj log --ignore-working-copy --no-graph -r @ -T commit_id")).output };
  }

  /** jj leaves files out without failing, so they are counted. */
  async checkTracked(entries) {
    const { output } = await this.#run(`jj file list --ignore-working-copy -T '"\\n"' | wc -l`);
    const wanted = [...entries.values()].filter(({ content }) => content !== "").length;
    if (Number(output) !== wanted) throw new Error(`jj tracks ${output} of ${wanted} files.`);
  }

  revert(id) {
    return this.#run('jj restore --quiet --from "$1"', [id]);
  }

  /** Like any command of jj's, this first looks for changes in the tree. */
  async fork(id, to) {
    const sample = await this.#run('jj workspace add --quiet -r "$1" "$2"', [id, to]);
    return { ...sample, tree: join(to, basename(this.tree)) };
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

/** A peer that leaves the naming of snapshots to its user. Here they are numbered. */
export class Numbered {
  #count = 0;

  constructor(path, tree) {
    this.path = path;
    this.tree = tree;
  }

  init() {
    mkdirSync(this.path);
  }

  async snapshot() {
    const id = this.#count++;
    return { seconds: (await this.save(id)).seconds, id };
  }

  pathOf(id) {
    return join(this.path, String(id));
  }

  bytes() {
    return bytesIn(this.path);
  }
}

/** It has no default for encryption. With a key in the repository, it does what restic does. It cannot revert. */
export class Borg extends Numbered {
  #run(script, args, cwd = this.tree) {
    const places = { BORG_REPO: join(this.path, "repository"), BORG_BASE_DIR: join(this.path, "home") };
    return shell(script, args, { cwd, env: { ...places, BORG_PASSPHRASE: "bench" } });
  }

  init() {
    super.init();
    return this.#run("borg init --encryption repokey");
  }

  save(id) {
    return this.#run('borg create "::$1" .', [id]);
  }

  fork(id, to) {
    mkdirSync(to);
    return this.#run('borg extract "::$1"', [id], to);
  }

  /** Its cache is not counted. */
  bytes() {
    return bytesIn(join(this.path, "repository"));
  }
}

/** The archive is synced, as varve's snapshots and images are. */
export function tar(tree, archive) {
  return shell('tar -cf - -C "$1" . | zstd -q -1 -T2 -o "$2" && sync "$2"', [tree, archive]);
}

export class Tar extends Numbered {
  save(id) {
    return tar(this.tree, this.pathOf(id));
  }

  fork(id, to) {
    mkdirSync(to);
    return shell('zstd -dc "$1" | tar -xf - -C "$2"', [this.pathOf(id), to]);
  }
}

export class Cp extends Numbered {
  save(id) {
    return copy(this.tree, this.pathOf(id));
  }

  fork(id, to) {
    return copy(this.pathOf(id), to);
  }
}

/** Each snapshot is a copy, with hard links to the one before for the files that have not changed. */
export class Rsync extends Numbered {
  #run(from, to, ...flags) {
    return shell('rsync -a "$@"', [...flags, `${from}/`, to]);
  }

  save(id) {
    return this.#run(this.tree, this.pathOf(id), ...(id > 0 ? [`--link-dest=${this.pathOf(id - 1)}`] : []));
  }

  revert(id, tree) {
    return this.#run(this.pathOf(id), tree, "--delete");
  }

  fork(id, to) {
    return this.#run(this.pathOf(id), to);
  }
}
