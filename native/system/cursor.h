#pragma once

#include "system/files.h"

namespace varve {

// Opens directories below a root. Paths arrive in walk order, so the last directory stays open and its descendants
// are opened relative to it. A deep chain of directories then takes linear instead of quadratic time.
class Cursor {
 public:
  explicit Cursor(int root) : root_(root) {}

  // Returns a descriptor that is valid until the next call.
  int at(Bytes path) {
    if (path.empty()) return root_;
    if (current_ && path == path_) return *current_;
    const bool isBelow =
        current_ && path.size() > path_.size() && path[path_.size()] == '/' && path.starts_with(path_);
    current_ = isBelow ? openDirectory(*current_, path.substr(path_.size() + 1)) : openDirectory(root_, path);
    path_ = path;
    return *current_;
  }

  // Closes the current directory, so that the next call starts from the root.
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
    // Prefer the kernel's answer. Device numbers would report a btrfs subvolume as a mount, and miss a bind mount.
    return stat.identity == store ||
           stat.isMount.value_or(stat.type == S_IFDIR && stat.identity.device != rootDevice);
  }
};

}  // namespace varve
