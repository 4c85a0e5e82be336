// Deletes trees without following symlinks. Other mounts and the store are kept, and so are their parent
// directories.
#include <algorithm>

#include "jobs/jobs.h"
#include "system/cursor.h"

namespace varve {

namespace {

// Another process may add a file to a directory after it is emptied and before it is removed.
constexpr uint64_t kMaxAttempts = 20;

// A path to empty or, once that is done, to remove.
struct Todo {
  std::string path;
  bool isEmptied;
  uint64_t attempt;
};

class Eraser {
 public:
  explicit Eraser(Reader& request) : cursor_(readDescriptor(request)), boundaries_(Boundaries::read(request)) {
    if (request.flag()) since_ = readTime(request);
    while (!request.done()) todo_.push_back({std::string(request.sized()), request.flag(), request.uint()});
  }

  // The answer lists the recent files that were kept, the remaining work, and the error if there was one.
  std::string run(const Deadline& deadline) {
    Writer failure;
    for (bool isFirst = true; !todo_.empty() && failure.size() == 0 && (isFirst || !deadline.hasPassed());) {
      isFirst = false;
      const Todo next = std::move(todo_.back());
      todo_.pop_back();
      marked_ = std::min(marked_, todo_.size());
      try {
        step(next);
      } catch (const SystemError& error) {
        cursor_.leave();
        if (error.code != ENOTEMPTY && !error.isGone()) writeError(failure.sized(next.path), error);
        if (error.code == ENOTEMPTY && next.attempt < kMaxAttempts)
          todo_.push_back({next.path, false, next.attempt + 1});
      }
    }
    Writer left;
    for (const auto& [path, isEmptied, attempt] : todo_) left.sized(path).flag(isEmptied).uint(attempt);
    return Writer().sized(keptFiles_.view()).sized(left.view()).fixed(failure.view()).take();
  }

 private:
  void step(const Todo& next) {
    if (next.isEmptied) return remove(cursor_.at(parentOf(next.path)), std::string(nameOf(next.path)), true);
    if (!next.path.empty()) {
      if (!enter(next.path)) return;
      todo_.push_back({next.path, true, next.attempt});
    }
    const int directory = cursor_.at(next.path);
    for (const auto& [name, isDirectory] : list(directory)) {
      if (isDirectory || !eraseFile(directory, next.path, name))
        todo_.push_back({joinPath(next.path, name), false, 1});
    }
  }

  // Returns true for a directory that must be emptied. Anything else is deleted, unless it is a mount or the store.
  bool enter(Bytes path) {
    const int parent = cursor_.at(parentOf(path));
    const std::string name(nameOf(path));
    const Descriptor opened = openInode(parent, name);
    const Inode inode{*opened, name};
    const Stat stat = statOf(inode);
    if (boundaries_.include(stat)) {
      keepAncestors();
      return false;
    }
    if (stat.type != S_IFDIR) return !eraseFile(parent, parentOf(path), name);
    try {
      if ((stat.mode & 0700) != 0700) setMode(inode, stat.mode | 0700);
    } catch (const SystemError&) {
      // The directory may belong to another user and still be writable. If it is not, the next call fails.
      return true;
    }
    return true;
  }

  // Returns false if the name is a directory after all.
  bool eraseFile(int directory, Bytes path, const std::string& name) {
    try {
      const auto stat = since_ ? statAt(directory, name) : std::nullopt;
      // A rename also updates the ctime, so the mtime must be recent too.
      if (stat && stat->type != S_IFDIR && stat->ctime >= since_ && stat->mtime >= since_) {
        keptFiles_.sized(joinPath(path, name));
        keepAncestors();
      } else {
        remove(directory, name, false);
      }
    } catch (const SystemError& error) {
      const auto stat = statAt(directory, name);
      if (stat && stat->type == S_IFDIR) return false;
      if (!error.isGone()) throw;
    }
    return true;
  }

  // Prevents retries for the current directory's ancestors, which are the entries that are waiting to be removed.
  void keepAncestors() {
    for (; marked_ < todo_.size(); marked_++) {
      if (todo_[marked_].isEmptied) todo_[marked_].attempt = kMaxAttempts;
    }
  }

  Cursor cursor_;
  Boundaries boundaries_;
  // Files that have been written since this time are kept.
  std::optional<Time> since_;
  std::vector<Todo> todo_;
  // How many entries of `todo_` keepAncestors has seen.
  size_t marked_ = 0;
  Writer keptFiles_;
};

}  // namespace

std::string erase(Job& job) {
  const Deadline deadline(job.request);
  return Eraser(job.request).run(deadline);
}

}  // namespace varve
