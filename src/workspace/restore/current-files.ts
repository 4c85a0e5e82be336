/**
 * Captures the live files for a restore. It scans only the requested paths, and reads only content that may be
 * kept.
 */

import type { Area } from "../../api/common.js";
import type { RestoreOptions } from "../../api/workspaces.js";
import { errnoOf, failure } from "../../errors.js";
import type { CaptureCall } from "../../files/capture/capture.js";
import {
  grantAccess,
  restoreModes,
  type TemporaryModes,
  withOriginalModes,
} from "../../files/checkout/permissions.js";
import { handleOf } from "../../files/directory.js";
import { matcherOf } from "../../files/ignore/rules.js";
import { rewriteFor } from "../../files/relocate/kinds.js";
import { filesInBatch } from "../../files/scan/file-batches.js";
import { scanSettings } from "../../files/scan/source.js";
import { entriesNamed } from "../../files/scan/subset.js";
import { walkTree } from "../../layers/diff.js";
import { lookup } from "../../layers/directory.js";
import {
  ancestorsOf,
  fromText,
  join,
  nameOf,
  type Path,
  parsePath,
  ROOT,
  Scope,
  toText,
} from "../../layers/encoding/paths.js";
import { AREAS, type Roots, sameMtime, treeOf } from "../../layers/entry.js";
import { formatRoots, rootsOf } from "../../layers/entry-codec.js";
import { linksIn } from "../../layers/links.js";
import type { WorkspaceRow } from "../../store/catalog/workspaces.js";
import type { Draft } from "../../store/packs/draft.js";
import type { Storage } from "../../store/storage.js";
import type { Live, LiveOptions } from "../capture.js";
import { captureLive } from "../capture.js";
import { activeOf, directoryOf, sourceOf } from "../directories.js";
import type { Plans } from "./plan.js";
import type { RestoreCall, RestoreRequest } from "./request.js";

export class CurrentFiles {
  readonly #storage: Storage;
  readonly #draft: Draft;
  readonly #row: WorkspaceRow;
  readonly #request: RestoreRequest;
  readonly #base: Roots;
  readonly #paths: Path[] | undefined;
  readonly #temporaryModes: Record<Area, TemporaryModes> = { files: [], state: [] };

  constructor({ storage, draft, row, request }: RestoreCall) {
    this.#storage = storage;
    this.#draft = draft;
    this.#row = row;
    this.#request = request;
    this.#base = rootsOf(activeOf(storage, row));
    this.#paths = request.to.paths?.map(parsePath);
  }

  get #areas(): readonly Area[] {
    return this.#request.to.state ? AREAS : ["files"];
  }

  /** The paths that earlier reverts left alone as excluded, except those that the caller names explicitly. */
  get #protectedPaths(): Path[] {
    const named = new Set(
      this.#request.undoing ? [] : [...(this.#paths ?? [])].flatMap((path) => [path, ...ancestorsOf([path])]),
    );
    return (this.#row.spared ?? []).map(fromText).filter((path) => !named.has(path));
  }

  async capture({ signal, onProgress, rescan }: RestoreOptions): Promise<Live> {
    const { ignored, undoing } = this.#request;
    const options: LiveOptions = {
      signal,
      onProgress,
      rescan,
      ignored,
      areas: this.#areas,
      missingIsEmpty: true,
      protectedPaths: this.#protectedPaths,
      paths: await this.#subset(),
      skipContentOf: this.#draft.session || this.#request.applies ? undefined : (area) => this.#skipContentIn(area),
    };
    if (!undoing?.changedIgnoreFile || ignored) return this.#captureReadable(options);

    // Ignore rules that the revert restored must not hide that revert's changes from an undo.
    const live = await this.#captureReadable(options).catch((error) => {
      if (!["INVALID_ARGUMENT", "LIMIT_EXCEEDED"].includes(failure(error).code)) throw error;
    });
    const [protectedPaths, wasExcluded] = [[...this.#protectedPaths], matcherOf(undoing.saved)];
    let isHidden = !live;
    for (const [path, reason] of live?.files.leftOut ?? []) {
      if (reason !== "excluded" || this.#protectedPaths.includes(path)) continue;
      const entry = await lookup(this.#draft, rootsOf(undoing.saved).files, path);
      if (entry && !wasExcluded(path, entry.type === "directory")) isHidden = true;
      else protectedPaths.push(path);
    }
    return live && !isHidden
      ? live
      : this.#captureReadable({ ...options, ignored: undoing.saved.ignored, protectedPaths });
  }

  /**
   * Returns the paths to scan, or undefined for all. The names of a hard-link group can only be compared together.
   */
  async #subset(): Promise<Path[] | undefined> {
    const [paths, objects] = [this.#paths, this.#draft];
    if (!paths || paths.includes(ROOT)) return undefined;
    const trees = [this.#base.files, rootsOf(this.#request.to.saved).files];
    // The paths that the ignore file excludes now must be found, so that they can be protected later.
    if (paths.some((path) => this.#isIgnoreFile(path))) return undefined;
    const markers = new Set<Path>();
    for (const tree of trees) {
      for (const path of paths) {
        const entry = await lookup(objects, tree, path);
        for await (const [marker] of entry ? linksIn(objects, path, entry) : []) markers.add(marker);
      }
    }
    const members = new Set<Path>();
    for (const tree of markers.size > 0 ? trees : [])
      for await (const { path, after } of walkTree(objects, tree)) if (markers.has(after.link)) members.add(path);
    return [...paths, ...members];
  }

  #isIgnoreFile(path: Path): boolean {
    const { ignoreFile } = this.#row.settings;
    return ignoreFile !== null && fromText(`/${ignoreFile}`).includes(`/${nameOf(path)}`);
  }

  /**
   * Skips reading files whose size or mtime differs from the target's, since they are replaced whatever they
   * contain.
   */
  #skipContentIn(area: Area): CaptureCall["skipContentOf"] {
    const target = rootsOf(this.#request.to.saved)[area];
    const hasUnapplied = this.#storage.catalog.directories.hasUnapplied({ workspace: this.#row.key, area });
    return async (batch) => {
      const files = filesInBatch(batch);
      const directory = treeOf(await lookup(this.#draft, target, batch.directory));
      const entries = await entriesNamed(
        this.#draft,
        directory,
        files.map(({ name }) => name),
      );
      const differing = files.filter((file) => {
        const entry = entries.get(file.name);
        // A relocated file's size on disk may differ from its saved size.
        if (entry && rewriteFor(join(batch.directory, file.name), "file")) return false;
        return entry?.type !== "file" || entry.size !== file.size || !(hasUnapplied || sameMtime(entry, file));
      });
      return new Set(differing.map(({ name }) => name));
    };
  }

  async #captureReadable(options: LiveOptions): Promise<Live> {
    const capture = (): Promise<Live> => captureLive(this.#storage, this.#draft, this.#row, this.#base, options);
    const live = await capture().catch(async (error) => {
      if (errnoOf(error) !== "EACCES" || !(await this.#grantAccess(options))) throw error;
      return capture();
    });
    for (const area of AREAS)
      live.roots[area] = await withOriginalModes(this.#draft, live.roots[area], this.#temporaryModes[area]);
    return { ...live, saved: { ...live.saved, roots: formatRoots(live.roots) } };
  }

  /** Gives unreadable paths temporary modes, and returns whether there were any. */
  async #grantAccess({ paths, protectedPaths }: LiveOptions): Promise<boolean> {
    const [storage, row] = [this.#storage, this.#row];
    const rules = { ...row.settings, ignored: activeOf(storage, row)?.ignored ?? [] };
    let hasGranted = false;
    for (const area of this.#areas) {
      const path = directoryOf(storage, row, area);
      const source = sourceOf(storage, row, area, handleOf(path), rules, protectedPaths);
      const temporaryModes = await grantAccess(storage.context, await scanSettings(storage, source, false), paths);
      this.#temporaryModes[area] = this.#temporaryModes[area].concat(temporaryModes);
      hasGranted ||= temporaryModes.length > 0;
    }
    return hasGranted;
  }

  /** Restores the original modes, except on paths that the completed plans have replaced or set. */
  async restoreModes(done?: Plans): Promise<void> {
    for (const area of AREAS.filter((each) => this.#temporaryModes[each].length > 0)) {
      const moved = new Scope(done?.[area].moves.map(({ path }) => path) ?? []);
      const set = new Set(done?.[area].directories.map(({ path }) => path));
      const temporaryModes = this.#temporaryModes[area]
        .splice(0)
        .filter(([path]) => !moved.includes(path) && !set.has(path));
      const handle = handleOf(directoryOf(this.#storage, this.#row, area));
      await restoreModes(this.#storage.context, handle, temporaryModes);
    }
  }

  changesIgnoreFile({ files }: Plans): boolean {
    return files.moves.some(({ path }) => this.#isIgnoreFile(path));
  }

  /** The excluded paths that the rules might no longer protect from the next revert. */
  protectedAfter(live: Live, plans: Plans): string[] {
    const staysExcluded = matcherOf({ ...this.#row.settings, ignored: [] });
    const excluded = [...(this.changesIgnoreFile(plans) ? live.files.leftOut : []), ...plans.files.kept]
      .filter(([path, reason]) => reason === "excluded" && !staysExcluded(path, false))
      .map(([path]) => path);
    const seen = new Scope(this.#paths);
    const earlier = this.#protectedPaths.filter((path) => live.files.leftOut.has(path) || !seen.includes(path));
    return [...new Set([...earlier, ...excluded])].map(toText);
  }
}
