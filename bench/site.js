import { mkdirSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import { Floor } from "./floor.js";
import { Borg, Cp, Git, Jj, Restic, Rsync, Tar } from "./peers.js";
import { remove, shell } from "./shell.js";
import { editFiles, pickFiles, survey, writeSmallTree } from "./trees.js";
import { Varve } from "./varve.js";

const TOOLS = {
  varve: Varve,
  floor: Floor,
  git: Git,
  jj: Jj,
  restic: Restic,
  borg: Borg,
  tar: Tar,
  cp: Cp,
  rsync: Rsync,
};

/** Hands out unused paths in a new directory, which goes when the process ends, if not before. */
export class Scratch {
  #count = 0;

  constructor(parent) {
    this.root = mkdtempSync(join(parent, "varve-bench-"));
    process.on("exit", this.remove);
  }

  path(name) {
    return join(this.root, `${this.#count++}-${name}`);
  }

  remove = () => {
    process.off("exit", this.remove);
    remove(this.root);
  };
}

/** One working tree, and each tool's repository of it. What one scenario has built, the next finds there. */
export class Site {
  #repositories = new Map();
  #made = new Map();
  #surveyed;
  #edited;

  constructor(scratch) {
    this.scratch = scratch;
    // jj takes the parent for its workspace.
    this.tree = join(scratch.path("site"), "tree");
    mkdirSync(this.tree, { recursive: true });
  }

  /** The copy lacks what git and jj cannot hold: other repositories, special files and empty directories. */
  static async ofCorpus(corpus, scratch) {
    const site = new Site(scratch);
    const script = `cp -aT "$1/." "$2"
      find "$2" \\( -name .git -o -name .jj -o ! -type d,f,l \\) -prune -exec rm -rf {} +
      find "$2" -mindepth 1 -type d -empty -delete`;
    await shell(script, [corpus.path, site.tree]);
    return site;
  }

  static small(scratch) {
    const site = new Site(scratch);
    writeSmallTree(site.tree);
    return site;
  }

  /** Gives the tool a new, empty repository. */
  async reset(tool) {
    const repository = new TOOLS[tool](this.scratch.path(tool), this.tree);
    await repository.init();
    this.#repositories.set(tool, repository);
    this.#made.delete(tool);
    return repository;
  }

  async repository(tool) {
    return this.#repositories.get(tool) ?? this.reset(tool);
  }

  /** Remembers what `make` returns, until the tree is next edited. */
  async once(key, make) {
    if (!this.#made.has(key)) this.#made.set(key, await make());
    return this.#made.get(key);
  }

  /** What the tree holds now. */
  survey() {
    this.#surveyed = survey(this.tree, this.#surveyed);
    return this.#surveyed;
  }

  /** The tool's repository, and the id and `sample` of a snapshot of the tree as it is now. */
  saved(tool) {
    return this.once(tool, async () => {
      const repository = await this.repository(tool);
      const sample = await repository.snapshot();
      await repository.checkTracked?.(this.survey());
      return { repository, id: sample.id, sample };
    });
  }

  /** Ten files, the same ones every time. */
  get edited() {
    this.#edited ??= pickFiles(this.survey());
    return this.#edited;
  }

  /** Appends a line to each of those files, and returns their paths. */
  edit() {
    editFiles(this.tree, this.edited);
    this.#made.clear();
    return this.edited;
  }
}
