/**
 * The store, workspace, image or remote that a command uses. Each is chosen by the global options and opened on
 * first use.
 */

import { resolve } from "node:path";
import { quoted, shown } from "../display/text.js";
import {
  type Area,
  type Image,
  type LongCall,
  openImage,
  openStore,
  type Snapshot,
  type SnapshotReader,
  type Store,
  type VarveError,
  type Workspace,
} from "../index.js";
import type { Remote, RemoteOptions } from "../s3.js";
import { quota } from "./arguments.js";
import { defaultStore } from "./default-store.js";
import { CliError, UsageError } from "./failure.js";
import { PathFinder, type PathSources, type Selected } from "./globs.js";
import type { HookRequest } from "./hooks/request.js";
import { Interrupts } from "./interrupts.js";
import { readKeyFile } from "./key-file.js";
import { explainSnapshot, explainWorkspace } from "./mistaken-names.js";
import { currentDirectory, isEmptyOrMissing, isWritable, pathFromRoot } from "./paths.js";
import { Output } from "./terminal/output.js";
import { askYesOrNo, canAsk } from "./terminal/prompt.js";
import { warnOfRecovery } from "./warnings.js";

interface Globals {
  store?: string;
  workspace?: string;
  json?: boolean;
  quiet?: boolean;
  quota?: number | "none";
  readOnly?: boolean;
  image?: string;
  remote?: string;
  keyFile?: string[];
}

/** The snapshots to read, and the workspace, if any, against which refs and paths are resolved. */
export interface Source {
  snapshots: SnapshotReader;
  workspace: Workspace | undefined;
  lookup(ref: string): Promise<Snapshot>;
  /** Makes a path argument relative to the root of the area. */
  path(typed: string, area?: Area): string;
}

function quotaFromEnvironment(): Globals["quota"] {
  const { VARVE_QUOTA } = process.env;
  try {
    return VARVE_QUOTA ? quota(VARVE_QUOTA) : undefined;
  } catch (error) {
    throw new UsageError(`$VARVE_QUOTA is invalid. ${(error as Error).message}`);
  }
}

export class Session {
  readonly argv: string[];
  /** Set if the input of `hook` has been read already. */
  readonly hookRequest: HookRequest | undefined;
  readonly cwd = currentDirectory();
  readonly interrupts = new Interrupts();
  readonly out = new Output(this.interrupts.signal);
  /** The options that make a long call cancellable and show its progress. */
  readonly call: LongCall = { signal: this.interrupts.signal, onProgress: this.out.progress.update };
  /** The exit code for a failure. A command that uses 1 for something else changes it. */
  failureCode = 1;
  readonly #separator: number;
  #command = "";
  #globals: Globals = {};
  #store: Store | undefined;
  #image: Image | undefined;
  #keys: string[] | undefined;
  readonly #remotes = new Map<string, Remote>();
  #workspace: Promise<Workspace | undefined> | undefined;

  constructor(argv: string[], hookRequest?: HookRequest) {
    this.hookRequest = hookRequest;
    this.argv = argv;
    this.#separator = argv.includes("--") ? argv.indexOf("--") : argv.length;
    // A first guess, for errors that occur before the arguments are parsed.
    this.out.wantsJson = argv.slice(0, this.#separator).includes("--json");
  }

  /** `isQuery` says that the command's output is its purpose, so --quiet must not hide it. */
  configure(command: string, globals: Globals, isQuery: boolean): void {
    this.#command = command;
    this.#globals = globals;
    this.out.wantsJson = globals.json === true;
    if (globals.quiet) this.out.beQuiet({ results: !isQuery });
  }

  /** A command's operands before "--" and after it. Commander drops the separator. */
  splitOperands(operands: string[]): [before: string[], after: string[]] {
    const at = Math.max(0, operands.length - this.argv.slice(this.#separator + 1).length);
    return [operands.slice(0, at), operands.slice(at)];
  }

  /** Resolves a file or directory argument to an absolute path. */
  hostPath(typed: string): string {
    if (typed === "") throw new UsageError("The name of a file or directory is empty.");
    return resolve(this.cwd, typed);
  }

  get storePath(): string {
    return this.hostPath(this.#globals.store ?? defaultStore());
  }

  /** Opens the store. Only commands that can add a first workspace or snapshot pass `create`. */
  async store({ create = false, autoPrune = true } = {}): Promise<Store> {
    if (this.#store) return this.#store;
    const path = this.storePath;
    const isEmpty = isEmptyOrMissing(path);
    const { readOnly = !isEmpty && !isWritable(path) } = this.#globals;
    if (isEmpty && (readOnly || !create)) {
      throw new CliError("INVALID_ARGUMENT", `There is no store at "${path}".`, {
        details: { reason: "no-store", path },
        hint: 'Start with "varve init", or name a store with --store or $VARVE_STORE.',
      });
    }
    const open = (readOnly: boolean): Promise<Store> => {
      // $VARVE_QUOTA applies to every command, and must not make a read-only open fail.
      const given = this.#globals.quota ?? (readOnly ? undefined : quotaFromEnvironment());
      return openStore(path, { quotaBytes: given === "none" ? null : given, readOnly, autoPrune });
    };
    this.#store = await open(readOnly).catch((error) => {
      if (readOnly || (error as VarveError).details?.reason !== "other-owner") throw error;
      // Root can read another user's store, so open it read-only. Any change is then refused.
      return open(true);
    });
    return this.#store;
  }

  async #findWorkspace(name: string | undefined): Promise<Workspace | undefined> {
    return name === undefined ? (await this.store()).workspaces.find(this.cwd) : this.namedWorkspace(name);
  }

  /** Any workspace, which does not become the command's own. */
  async namedWorkspace(name: string): Promise<Workspace> {
    const store = await this.store();
    return store.workspaces.get(name).catch((error) => explainWorkspace(store, this.cwd, name, error));
  }

  workspaceIfAny(name = this.#globals.workspace): Promise<Workspace | undefined> {
    this.#workspace ??= this.#findWorkspace(name);
    return this.#workspace;
  }

  /** Returns the command's workspace. Crash recovery is reported here, so that every command reports it. */
  async workspace(name?: string): Promise<Workspace> {
    const workspace = await this.workspaceIfAny(name);
    if (!workspace) {
      throw new CliError("WORKSPACE_NOT_FOUND", `"${this.cwd}" is not in a workspace.`, {
        details: { path: this.cwd },
        hint: 'Run "varve init", or name one with -w. If it was moved here: "varve workspace edit NAME --path ."',
      });
    }
    warnOfRecovery(this.out, (await workspace.info()).recovery);
    return workspace;
  }

  /** The keys that --key-file or $VARVE_KEY_FILE names. Each file is read once, since it may be a pipe. */
  keys(): string[] | undefined {
    const { keyFile } = this.#globals;
    const { VARVE_KEY_FILE } = process.env;
    const files = keyFile ?? (VARVE_KEY_FILE ? [VARVE_KEY_FILE] : undefined);
    this.#keys ??= files?.map((file) =>
      readKeyFile(this.hostPath(file), keyFile ? "--key-file" : "$VARVE_KEY_FILE"),
    );
    return this.#keys;
  }

  key(): string | undefined {
    const [key, second] = this.keys() ?? [];
    if (second !== undefined) throw new UsageError("Only export takes more than one --key-file.");
    return key;
  }

  /** The image that --image names. */
  async image(): Promise<Image | undefined> {
    const { image } = this.#globals;
    if (image !== undefined) this.#image ??= await openImage(this.hostPath(image), { key: this.key() });
    return this.#image;
  }

  /** The S3 code is loaded only when a remote is opened. */
  async openRemote(url: string, options: RemoteOptions = {}): Promise<Remote> {
    const { openRemote } = await import("../s3.js");
    const remote =
      this.#remotes.get(url) ??
      (await openRemote(url, { ...options, key: this.key(), signal: this.interrupts.signal }));
    this.#remotes.set(url, remote);
    return remote;
  }

  /** The remote that --remote names. */
  async remote(): Promise<Remote | undefined> {
    const { remote } = this.#globals;
    return remote === undefined ? undefined : this.openRemote(remote);
  }

  /** Every command that reads snapshots gets them here. */
  async source(): Promise<Source> {
    const elsewhere = (await this.image()) ?? (await this.remote());
    const { snapshots } = elsewhere ?? (await this.store());
    const workspace = elsewhere ? undefined : await this.workspaceIfAny();
    return {
      snapshots,
      workspace,
      lookup: (ref) =>
        (workspace ? workspace.lookup(ref) : snapshots.get(ref)).catch(async (error) => {
          if (elsewhere) throw error;
          return explainSnapshot(await this.store(), this.cwd, this.#command, ref, error);
        }),
      path: (typed, area = "files") =>
        workspace && area === "files" ? pathFromRoot(workspace.path, this.cwd, typed) : typed.replace(/^:\//, ""),
    };
  }

  async lookup(ref: string): Promise<Snapshot> {
    return (await this.source()).lookup(ref);
  }

  /** Resolves path arguments from the root, and expands globs. A glob that matches nothing is an error. */
  async paths(typed: readonly string[], within: PathSources): Promise<string[]> {
    return new PathFinder(this, await this.source(), within).expand(typed);
  }

  /** Like `paths`, for a command that takes exactly one path. */
  async onePath(typed: string, within: PathSources): Promise<string> {
    const [path = "", ...others] = await this.paths([typed], within);
    if (others.length === 0) return path;
    const some = [path, ...others.slice(0, 2)].map(shown).join(", ");
    const message = `The pattern ${quoted(typed)} matches ${others.length + 1} paths, such as ${some}. Name one.`;
    throw new CliError("INVALID_ARGUMENT", message, { details: { reason: "ambiguous", path: typed } });
  }

  /** Typed paths and globs, as the options of a diff or a log. */
  async select(typed: readonly string[], within: PathSources): Promise<Selected> {
    return new PathFinder(this, await this.source(), within).select(typed);
  }

  /**
   * Asks for confirmation if there is a terminal. Building the question can be slow, so it is built only when
   * needed.
   */
  async confirm(yes: boolean | undefined, question: () => Promise<string | undefined> | string): Promise<void> {
    const text = yes || !canAsk() ? undefined : await question();
    if (text === undefined) return;
    await this.out.flush();
    if (!(await askYesOrNo(text, this.interrupts.signal))) throw new CliError("ABORTED", "Nothing was changed.");
  }

  async close(): Promise<void> {
    await Promise.all([this.#store, this.#image, ...this.#remotes.values()].map((each) => each?.close()));
  }
}
