#pragma once

#include "system/files.h"

namespace varve {

// Opens directories below a root. Work comes in the order of a walk, so it keeps the last one, and goes on from
// there to any below it: a chain of directories costs its length, and not the square of that.
class Cursor {
 public:
  explicit Cursor(int root) : root_(root) {}

  // Valid until the next call.
  int at(Bytes path) {
    if (path.empty()) return root_;
    if (current_ && path == path_) return *current_;
    const bool isBelow =
        current_ && path.size() > path_.size() && path[path_.size()] == '/' && path.starts_with(path_);
    current_ = isBelow ? openDirectory(*current_, path.substr(path_.size() + 1)) : openDirectory(root_, path);
    path_ = path;
    return *current_;
  }

  // The next call opens its path anew.
  void leave() { current_ = {}; }

 private:
  int root_;
  Descriptor current_;
  std::string path_;
};

// What a walk must not enter: other mounts, and the store.
struct Boundaries {
  uint64_t rootDevice = 0;
  Identity store;

  static Boundaries read(Reader& reader) { return {reader.uint(), {reader.uint(), reader.wide()}}; }

  bool include(const Stat& stat) const {
    // Where the system says, a btrfs subvolume is no mount although its device differs, and a bind mount is one.
    return stat.identity == store ||
           stat.isMount.value_or(stat.type == S_IFDIR && stat.identity.device != rootDevice);
  }
};

}  // namespace varve
