/** Adds varve's hooks to an agent's settings and removes them, and leaves the rest of the file as it is. */

import {
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { applyEdits, type JSONPath, modify, type ParseError, parse, printParseErrorCode } from "jsonc-parser";
import { quoted } from "../../display/text.js";
import { CliError } from "../failure.js";
import type { Agent, AgentName, EventKind } from "./agents.js";
import { AGENTS } from "./agents.js";
import { DEADLINE_SECONDS } from "./request.js";

const TIMEOUT_SECONDS = DEADLINE_SECONDS + 10;
const WORKTREE_TIMEOUT_SECONDS = 600;
const PLUGIN_HEADER = '// Written by "varve hooks install opencode", which overwrites any edits.';
/** The commands that `install` writes, wherever varve was installed then. */
const OUR_COMMAND = /(?:^|[\s/])(?:varve|cli\.cjs)'? hook (?:claude|codex|gemini|cursor)(?: --store |$)/;

type Json = Record<string, unknown>;

const isObject = (value: unknown): value is Json =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const isOurs = (hook: unknown): boolean => isObject(hook) && OUR_COMMAND.test(String(hook.command));
const inShell = (word: string): string =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

function plugin([command, ...args]: readonly string[]): string {
  return `${PLUGIN_HEADER}
import { spawnSync } from "node:child_process";

export const Varve = async ({ directory }) => {
  // Synchronous, since OpenCode may exit without waiting for its last event.
  const hook = (hook_event_name, session_id, more) => {
    const input = JSON.stringify({ hook_event_name, session_id, cwd: directory, ...more });
    const options = { input, cwd: directory, stdio: ["pipe", "ignore", "ignore"], timeout: ${1000 * TIMEOUT_SECONDS} };
    spawnSync(${JSON.stringify(command)}, ${JSON.stringify(args)}, options);
  };
  return {
    "chat.message": async ({ sessionID }, { parts }) =>
      hook("chat.message", sessionID, { prompt: parts.find(({ type }) => type === "text")?.text }),
    "tool.execute.after": async ({ sessionID, tool }) => hook("tool.execute.after", sessionID, { tool_name: tool }),
    event: async ({ event }) => event.type === "session.idle" && hook(event.type, event.properties.sessionID),
  };
};
`;
}

/** The text of a settings file, which may have comments. Each edit keeps the layout of the rest. */
class Settings {
  text: string;
  readonly #file: string;

  constructor(file: string, text = "") {
    this.#file = file;
    this.text = text.trim() === "" ? "{}\n" : text;
  }

  #refuse(problem: string): never {
    throw new CliError("INVALID_ARGUMENT", `${quoted(this.#file)} ${problem}. It was left as it is.`, {
      details: { path: this.#file },
      hint: "Correct the file, and run the command again.",
    });
  }

  get value(): Json {
    const errors: ParseError[] = [];
    const value = parse(this.text, errors, { allowTrailingComma: true });
    const [error] = errors;
    const line = this.text.slice(0, error?.offset).split("\n").length;
    if (error) this.#refuse(`is not JSON in UTF-8 (${printParseErrorCode(error.error)} on line ${line})`);
    if (!isObject(value) || !isObject(value.hooks ?? {}))
      this.#refuse('must be an object, and so must its "hooks"');
    return value;
  }

  listOf(event: string): unknown[] {
    const list = (this.value.hooks as Json | undefined)?.[event] ?? [];
    return Array.isArray(list) ? list : this.#refuse(`must have a list at hooks.${event}`);
  }

  set(path: JSONPath, value: unknown): void {
    const indent = /^[ \t]+(?=")/m.exec(this.text)?.[0] ?? "  ";
    const formattingOptions = { insertSpaces: indent[0] === " ", tabSize: indent.length };
    this.text = applyEdits(this.text, modify(this.text, path, value, { formattingOptions }));
  }

  /** The event's list without varve's hooks, which a user may have moved into a group with others. */
  othersOf(event: string): unknown[] {
    return this.listOf(event).flatMap((item) => {
      if (!isObject(item) || !Array.isArray(item.hooks) || !item.hooks.some(isOurs))
        return isOurs(item) ? [] : [item];
      const hooks = item.hooks.filter((hook) => !isOurs(hook));
      return hooks.length > 0 ? [{ ...item, hooks }] : [];
    });
  }

  /** The event's list with only varve's hooks. */
  oursOf(event: string): unknown[] {
    return this.listOf(event).flatMap((item) => {
      const hooks = isObject(item) && Array.isArray(item.hooks) ? item.hooks.filter(isOurs) : [];
      return hooks.length > 0 ? [{ ...(item as Json), hooks }] : isOurs(item) ? [item] : [];
    });
  }

  hasOurs(event: string): boolean {
    return this.oursOf(event).length > 0;
  }

  removeOurs(event: string): void {
    if (!this.hasOurs(event)) return;
    const others = this.othersOf(event);
    this.set(["hooks", event], others.length > 0 ? others : undefined);
  }
}

function entryFor({ format, second }: Agent, kind: EventKind, command: string): Json {
  const timeout = second * (kind.startsWith("worktree") ? WORKTREE_TIMEOUT_SECONDS : TIMEOUT_SECONDS);
  return format === "flat" ? { command, timeout } : { hooks: [{ type: "command", command, timeout }] };
}

/** One agent's hooks in one project. */
export class HookConfig {
  readonly file: string;
  readonly #agent: Agent;
  readonly #root: string;

  constructor(root: string, name: AgentName) {
    this.#agent = AGENTS[name];
    this.#root = root;
    this.file = join(root, this.#agent.file);
  }

  /** Drops a byte order mark, which the agents' own parsers reject. */
  #read(): string | undefined {
    return existsSync(this.file) ? new TextDecoder().decode(readFileSync(this.file)) : undefined;
  }

  /** Replaces the file atomically, and keeps its mode and any symlink to it. Returns whether it changed. */
  #write(text: string): boolean {
    if (text === this.#read()) return false;
    mkdirSync(dirname(this.file), { recursive: true });
    const exists = existsSync(this.file);
    const target = exists ? realpathSync(this.file) : this.file;
    const draft = `${target}.${process.pid}.new`;
    try {
      writeFileSync(draft, text, { flush: true, mode: exists ? 0o600 : 0o666 });
      if (exists) chmodSync(draft, statSync(target).mode);
      renameSync(draft, target);
    } finally {
      rmSync(draft, { force: true });
    }
    return true;
  }

  #delete(): void {
    rmSync(this.file);
    try {
      for (let at = dirname(this.file); at !== this.#root; at = dirname(at)) rmdirSync(at);
    } catch {
      // The directory holds other files.
    }
  }

  /** False also if the file cannot be understood. */
  get isInstalled(): boolean {
    try {
      if (this.#agent.format === "plugin") return this.#read()?.startsWith(PLUGIN_HEADER) ?? false;
      const settings = new Settings(this.file, this.#read());
      return Object.keys(this.#agent.events).some((event) => settings.hasOurs(event));
    } catch {
      return false;
    }
  }

  /** Returns a function that writes the file, and says whether that changed it. A bad file fails before that. */
  prepare(argv: readonly string[]): () => boolean {
    const agent = this.#agent;
    if (agent.format === "plugin") {
      if (existsSync(this.file) && !this.isInstalled)
        throw new CliError(
          "INVALID_ARGUMENT",
          `${quoted(this.file)} was not written by varve. Move it away first.`,
        );
      return () => this.#write(plugin(argv));
    }
    const settings = new Settings(this.file, this.#read());
    if (agent.format === "flat" && settings.value.version === undefined) settings.set(["version"], 1);
    for (const [event, kind] of Object.entries(agent.events)) {
      const entry = entryFor(agent, kind, argv.map(inShell).join(" "));
      // Only one hook can make a worktree, and the user's own comes first.
      const yields = kind.startsWith("worktree") && settings.othersOf("WorktreeCreate").length > 0;
      if (!yields && settings.listOf(event).some((item) => JSON.stringify(item) === JSON.stringify(entry)))
        continue;
      settings.removeOurs(event);
      if (!yields) settings.set(["hooks", event, -1], entry);
    }
    return () => this.#write(settings.text);
  }

  /** Returns a function that writes the installed hooks back as they are now, into whatever the file holds then. */
  remember(): () => void {
    const { format, events } = this.#agent;
    const text = this.#read() as string;
    if (format === "plugin") return () => void this.#write(text);
    return () => {
      const [before, settings] = [new Settings(this.file, text), new Settings(this.file, this.#read())];
      const isLost = (event: string): boolean =>
        before.hasOurs(event) && !isDeepStrictEqual(before.oursOf(event), settings.oursOf(event));
      const lost = Object.keys(events).filter(isLost);
      if (lost.length === 0) return;
      if (format === "flat" && settings.value.version === undefined) settings.set(["version"], 1);
      for (const event of lost) {
        settings.removeOurs(event);
        for (const entry of before.oursOf(event)) settings.set(["hooks", event, -1], entry);
      }
      this.#write(settings.text);
    };
  }

  /** Returns whether there was anything to remove. A file that has nothing else is deleted. */
  uninstall(): boolean {
    const { format, events } = this.#agent;
    if (format === "plugin") {
      if (!this.isInstalled) return false;
      this.#delete();
      return true;
    }
    const settings = new Settings(this.file, this.#read());
    const ours = Object.keys(events).filter((event) => settings.hasOurs(event));
    if (ours.length === 0) return false;
    for (const event of ours) settings.removeOurs(event);
    const hasNoHooks = Object.keys(settings.value.hooks as Json).length === 0;
    if (hasNoHooks && format === "nested") settings.set(["hooks"], undefined);
    const isEmpty = ["{}", '{"version":1,"hooks":{}}'].includes(settings.text.replace(/\s/g, ""));
    if (isEmpty && realpathSync(this.file) === this.file) this.#delete();
    else this.#write(settings.text);
    return true;
  }
}
