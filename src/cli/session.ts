/** What a command works on, found from the global options and opened when it is first asked for. */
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
import { CliError, UsageError } from "./failure.js";
import { PathFinder, type PathSources, type Selected } from "./globs.js";
import { Interrupts } from "./interrupts.js";
import { currentDirectory, defaultStore, isEmptyOrMissing, isWritable, pathFromRoot } from "./places.js";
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
}

/** Snapshots to read, and the workspace that gives refs and paths their meaning, if there is one. */
export interface Source {
  snapshots: SnapshotReader;
  workspace: Workspace | undefined;
  lookup(ref: string): Promise<Snapshot>;
  /** A typed path, from the root of the area. */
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
  readonly cwd = currentDirectory();
  readonly interrupts = new Interrupts();
  readonly out = new Output(this.interrupts.signal);
  /** What makes a long call cancellable and shows its progress. */
  readonly call: LongCall = { signal: this.interrupts.signal, onProgress: this.out.progress.update };
  /** The exit code of a failure, for a command to which 1 means something else. */
  failureCode = 1;
  readonly #separator: number;
  #globals: Globals = {};
  #store: Store | undefined;
  #image: Image | undefined;
  readonly #remotes = new Map<string, Remote>();
  #workspace: Promise<Workspace | undefined> | undefined;

  constructor(argv: string[]) {
    this.argv = argv;
    this.#separator = argv.includes("--") ? argv.indexOf("--") : argv.length;
    // A guess, for errors that come before the arguments are understood.
    this.out.wantsJson = argv.slice(0, this.#separator).includes("--json");
  }

  /** `answers` is whether the command's output is what it was run for, and so stays with --quiet. */
  configure(globals: Globals, answers: boolean): void {
    this.#globals = globals;
    this.out.wantsJson = globals.json === true;
    if (globals.quiet) this.out.beQuiet({ results: !answers });
  }

  /** A command's operands before "--" and after it. Commander drops the separator. */
  splitOperands(operands: string[]): [before: string[], after: string[]] {
    const at = Math.max(0, operands.length - this.argv.slice(this.#separator + 1).length);
    return [operands.slice(0, at), operands.slice(at)];
  }

  /** A file or directory that the user named. */
  hostPath(typed: string): string {
    if (typed === "") throw new UsageError("The name of a file or directory is empty.");
    return resolve(this.cwd, typed);
  }

  /** Only the commands that can put a first thing in it may `create` the store. */
  async store({ create = false } = {}): Promise<Store> {
    if (this.#store) return this.#store;
    const path = this.hostPath(this.#globals.store ?? defaultStore());
    const vacant = isEmptyOrMissing(path);
    const { readOnly = !vacant && !isWritable(path) } = this.#globals;
    if (vacant && (readOnly || !create)) {
      throw new CliError("INVALID_ARGUMENT", `There is no store at "${path}".`, {
        details: { reason: "no-store", path },
        hint: 'Start with "varve init", or name a store with --store or $VARVE_STORE.',
      });
    }
    const open = (readOnly: boolean): Promise<Store> => {
      // A variable that is set for all commands must not keep one from reading.
      const given = this.#globals.quota ?? (readOnly ? undefined : quotaFromEnvironment());
      return openStore(path, { quotaBytes: given === "none" ? null : given, readOnly });
    };
    this.#store = await open(readOnly).catch((error) => {
      if (readOnly || (error as VarveError).details?.reason !== "other-owner") throw error;
      // Root can look at another user's store. The first change is then refused.
      return open(true);
    });
    return this.#store;
  }

  async #findWorkspace(name: string | undefined): Promise<Workspace | undefined> {
    const { workspaces } = await this.store();
    return name === undefined ? workspaces.find(this.cwd) : workspaces.get(name);
  }

  workspaceIfAny(name = this.#globals.workspace): Promise<Workspace | undefined> {
    this.#workspace ??= this.#findWorkspace(name);
    return this.#workspace;
  }

  /** The workspace that the command is for. What was mended in it after a crash is told here, once for all commands. */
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

  /** The image that --image names. */
  async image(): Promise<Image | undefined> {
    const { image } = this.#globals;
    if (image !== undefined) this.#image ??= await openImage(this.hostPath(image));
    return this.#image;
  }

  /** Only now is the code for remotes loaded. */
  async openRemote(url: string, options: RemoteOptions = {}): Promise<Remote> {
    const { openRemote } = await import("../s3.js");
    const remote =
      this.#remotes.get(url) ?? (await openRemote(url, { ...options, signal: this.interrupts.signal }));
    this.#remotes.set(url, remote);
    return remote;
  }

  /** The remote that --remote names. */
  async remote(): Promise<Remote | undefined> {
    const { remote } = this.#globals;
    return remote === undefined ? undefined : this.openRemote(remote);
  }

  /** The one place where the reading commands get their snapshots. */
  async source(): Promise<Source> {
    const elsewhere = (await this.image()) ?? (await this.remote());
    const { snapshots } = elsewhere ?? (await this.store());
    const workspace = elsewhere ? undefined : await this.workspaceIfAny();
    return {
      snapshots,
      workspace,
      lookup: (ref) => (workspace ? workspace.lookup(ref) : snapshots.get(ref)),
      path: (typed, area = "files") =>
        workspace && area === "files" ? pathFromRoot(workspace.path, this.cwd, typed) : typed.replace(/^:\//, ""),
    };
  }

  async lookup(ref: string): Promise<Snapshot> {
    return (await this.source()).lookup(ref);
  }

  /** Typed paths from the root, with each glob replaced by what it matches. One that matches nothing fails. */
  async paths(typed: readonly string[], within: PathSources): Promise<string[]> {
    return new PathFinder(this, await this.source(), within).expand(typed);
  }

  /** For a command that has room for one path only. */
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

  /** Asks before something is lost, if a person is there. The question may take work, so it is made only then. */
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
