import { join, nameOf, type Path, parentOf, toText } from "../encoding/paths.js";
import { errnoOf, failure, quote, VarveError } from "../errors.js";
import { type Directory, inodeKey, type Stat, using } from "../platform/files.js";

/**
 * The error for a path that could not be made in `directory`. If its name is taken although no entry has it, the
 * filesystem folds case or Unicode forms, and the other name is found by its inode.
 */
export function creationFailure(error: unknown, directory: () => Directory, path: Path): VarveError {
  const taken = errnoOf(error) === "EEXIST" ? directory().statOf(nameOf(path)) : undefined;
  const twin =
    taken &&
    using(directory().openDirectory("" as Path), (fresh) => {
      const { names } = fresh.list();
      const isTwin = (stat: Stat | undefined): boolean => stat !== undefined && inodeKey(stat) === inodeKey(taken);
      return names.includes(nameOf(path)) ? undefined : names.find((name) => isTwin(fresh.statOf(name)));
    });
  if (twin === undefined) return failure(error, "write", toText(path));
  const paths = [toText(join(parentOf(path), twin)), toText(path)];
  const message = `This filesystem takes ${paths.map(quote).join(" and ")} for one name. Use one that tells them apart.`;
  return new VarveError("UNSUPPORTED", message, { reason: "name-collision", paths });
}
