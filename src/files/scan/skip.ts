import { join, type Name, type Path, ROOT } from "../../layers/encoding/paths.js";
import { inodeKey, isMountPoint, type Stat } from "../../platform/files.js";
import { type Matcher, matcherOf } from "../ignore/rules.js";
import type { ScanSettings } from "./findings.js";
import type { LeftOutReason } from "./index-file.js";

/** Decides which paths a capture leaves out. */
export class SkipRules {
  readonly #settings: ScanSettings;
  readonly #excludes: Matcher;
  readonly #protectedPaths: ReadonlySet<Path>;

  constructor(settings: ScanSettings) {
    this.#settings = settings;
    this.#excludes = matcherOf(settings.rules);
    this.#protectedPaths = new Set(settings.protectedPaths);
  }

  /** A directory must pass `reasonToSkipDirectory` too. */
  reasonToSkip(path: Path, stat: Pick<Stat, "type" | "size" | "isMount">): LeftOutReason | undefined {
    if (this.#protectedPaths.has(path) || this.#excludes(path, stat.type === "directory")) return "excluded";
    if (stat.type === "directory") return undefined;
    if (stat.isMount) return "mount";
    if (stat.type === "socket") return "socket";
    return stat.type === "file" && stat.size > (this.#settings.rules.maxFileSize ?? stat.size)
      ? "too-large"
      : undefined;
  }

  reasonToSkipDirectory(stat: Stat): LeftOutReason | undefined {
    if (inodeKey(stat) === this.#settings.storeIdentity) return "store";
    return isMountPoint(stat, this.#settings.directory.device) ? "mount" : undefined;
  }

  /** Applies all the checks to a path whose stat is known. */
  reasonFor(directory: Path, name: Name, stat: Stat): LeftOutReason | "staging" | undefined {
    const [path, isDirectory] = [join(directory, name), stat.type === "directory"];
    if (this.isStaging(directory, name, isDirectory)) return "staging";
    return this.reasonToSkip(path, stat) ?? (isDirectory ? this.reasonToSkipDirectory(stat) : undefined);
  }

  /** Matches anything with the staging directory's name, and staging directories that were set aside. */
  isStaging(directory: Path, name: Name, isDirectory: boolean): boolean {
    const { stagingName } = this.#settings;
    return directory === ROOT && (isDirectory ? name.startsWith(stagingName) : name === stagingName);
  }
}
