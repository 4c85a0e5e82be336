// A directory as it is on disk, encoded so that two listings are equal exactly if nothing in it has changed. It is
// sorted by name. src/files/scan/listing.ts reads it.
//
//   each name     sized name, uint flags (the file type's four bits, and those below)
//   unless it is a directory     uint size, sized version; if it is linked, uint device
#pragma once

#include <array>

#include "system/files.h"

namespace varve {

struct Child {
  static constexpr uint64_t kTypeMask = 15;
  // The file may change without its version changing, so the next scan must read it again.
  static constexpr uint64_t kUncacheable = 16;
  static constexpr uint64_t kLinked = 32;
  static constexpr uint64_t kMount = 64;

  Bytes name;
  uint64_t flags = 0;
  uint64_t size = 0;
  Bytes version;

  bool isDirectory() const { return (flags & kTypeMask) == S_IFDIR >> 12; }

  static Child read(Reader& reader);
  static void writeDirectory(Writer& writer, Bytes name);
  // Returns the flags.
  static uint64_t write(Writer& writer, Bytes name, const Stat& stat, bool isCacheable);
};

// The encoded stat fields that are equal, within one directory, exactly for the same unchanged inode.
class Version {
 public:
  explicit Version(const Stat& stat);
  Bytes bytes() const { return {bytes_.data(), length_}; }

 private:
  void add(uint64_t number);

  std::array<char, 64> bytes_{};
  size_t length_ = 0;
};

}  // namespace varve
