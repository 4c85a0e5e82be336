import { errnoOf, failure, quote, VarveError } from "../../errors.js";
import { join, type Name, nameOf, type Path, parentOf, ROOT, toText } from "../../layers/encoding/paths.js";
import { type Directory, inodeKey, using } from "../../platform/files.js";
import { unlessGone } from "../directory.js";

function folded(name: Name): string {
  return toText(name).normalize().toUpperCase();
}

/** Returns the differently spelled name that the filesystem treats as equal to `name`, if there is one. */
export function collidingName(directory: Directory, name: Name): Name | undefined {
  const inodeOf = (each: Name): string | undefined => {
    const stat = directory.statOf(each);
    return stat && inodeKey(stat);
  };
  const { names } = using(directory.openDirectory(ROOT), (fresh) => fresh.list());
  const taken = inodeOf(name);
  if (taken === undefined || names.includes(name)) return undefined;
  // Compare spellings first, because FUSE gives each spelling its own inode number, and hard links share one.
  const colliding =
    names.find((each) => folded(each) === folded(name)) ?? names.find((each) => inodeOf(each) === taken);
  // Another process may have made the name, or renamed a file to it, since the listing.
  const now = colliding === undefined ? [] : using(directory.openDirectory(ROOT), (fresh) => fresh.list()).names;
  return colliding !== undefined && now.includes(colliding) && !now.includes(name) ? colliding : undefined;
}

/**
 * Builds the error for a path that could not be created in `directory`. If the name exists but is not in the
 * listing, the filesystem folds case or Unicode forms.
 */
export function creationFailure(error: unknown, directory: () => Directory, path: Path): VarveError {
  const colliding =
    errnoOf(error) === "EEXIST" ? unlessGone(() => collidingName(directory(), nameOf(path))) : undefined;
  if (colliding === undefined) return failure(error, "write", toText(path));
  const paths = [toText(join(parentOf(path), colliding)), toText(path)];
  const message = `This filesystem treats ${paths.map(quote).join(" and ")} as the same name. Use a filesystem that tells them apart.`;
  return new VarveError("UNSUPPORTED", message, { reason: "name-collision", paths });
}
