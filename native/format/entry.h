// The entries of stored directories, as src/layers/entry-codec.ts encodes them.
#pragma once

#include "system/files.h"

namespace varve {

struct Metadata {
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  Time mtime;
  Xattrs xattrs;

  // Drops the SELinux label, which is never saved.
  static Metadata of(const Stat& stat, Xattrs xattrs);
  // Writes the form used in job answers. Unlike an entry, it can hold any time and any xattrs, and TypeScript
  // checks them against the limits.
  void write(Writer& writer) const;
  friend bool operator==(const Metadata&, const Metadata&) = default;
};

enum class EntryType : uint8_t { File, Directory, Symlink, Fifo, CharDevice, BlockDevice };

// The Bytes members point into the buffer that the entry was read from.
struct Entry {
  Bytes name;
  EntryType type = EntryType::File;
  Metadata metadata;
  // For a directory, these are the totals of everything below it.
  uint64_t size = 0;
  uint64_t files = 0;
  uint64_t entriesBelow = 0;
  // The hash of a file's content or a directory's tree. Empty for an empty file or directory.
  Bytes hash;
  Bytes target;

  static Entry read(Reader& reader);
};

// Writes the entry of a file that has no xattrs, no hard links, and at most one chunk.
void writePlainFile(Writer& writer, Bytes name, const Stat& stat, Bytes hash);

// Whether an entry, and a listing, can hold the stat's size and times.
bool fits(const Stat& stat);

}  // namespace varve
