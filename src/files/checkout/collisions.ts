import { errnoOf, failure, quote, VarveError } from "../../errors.js";
import { join, type Name, nameOf, type Path, parentOf, ROOT, toText } from "../../layers/encoding/paths.js";
import { type Directory, inodeKey, using } from "../../platform/files.js";
import { unlessGone } from "../directory.js";

function folded(name: Name): string {
  return toText(name).normalize().toUpperCase();
}

/** The entry that answers to `name` although it is spelt otherwise. */
export function collidingName(directory: Directory, name: Name): Name | undefined {
  const inodeOf = (each: Name): string | undefined => {
    const stat = directory.statOf(each);
    return stat && inodeKey(stat);
  };
  const { names } = using(directory.openDirectory(ROOT), (fresh) => fresh.list());
  const taken = inodeOf(name);
  if (taken === undefined || names.includes(name)) return undefined;
  // By spelling first: FUSE gives each spelling an inode number of its own, and hard links share theirs.
  const twin = names.find((each) => folded(each) === folded(name)) ?? names.find((each) => inodeOf(each) === taken);
  // Another process may have made the name, or renamed a file to it, since the listing.
  const now = twin === undefined ? [] : using(directory.openDirectory(ROOT), (fresh) => fresh.list()).names;
  return twin !== undefined && now.includes(twin) && !now.includes(name) ? twin : undefined;
}

/**
 * The error for a path that could not be made in `directory`. If its name is taken although no entry has it, the
 * filesystem folds case or Unicode forms.
 */
export function creationFailure(error: unknown, directory: () => Directory, path: Path): VarveError {
  const twin = errnoOf(error) === "EEXIST" ? unlessGone(() => collidingName(directory(), nameOf(path))) : undefined;
  if (twin === undefined) return failure(error, "write", toText(path));
  const paths = [toText(join(parentOf(path), twin)), toText(path)];
  const message = `This filesystem takes ${paths.map(quote).join(" and ")} for one name. Use one that tells them apart.`;
  return new VarveError("UNSUPPORTED", message, { reason: "name-collision", paths });
}
