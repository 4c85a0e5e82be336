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

  // With those of the xattrs that are recorded.
  static Metadata of(const Stat& stat, Xattrs xattrs);
  // Not as part of an entry: this form holds any time and any xattrs, for TypeScript to judge.
  void write(Writer& writer) const;
  friend bool operator==(const Metadata&, const Metadata&) = default;
};

enum class EntryType : uint8_t { File, Directory, Symlink, Fifo, CharDevice, BlockDevice };

// Its views point into what it was read from.
struct Entry {
  Bytes name;
  EntryType type = EntryType::File;
  Metadata metadata;
  // Of a file, or of all those below a directory.
  uint64_t size = 0;
  uint64_t files = 0;
  uint64_t entriesBelow = 0;
  // Of a file's content, or of a directory's tree. Empty if that is.
  Bytes hash;
  Bytes target;

  static Entry read(Reader& reader);
};

// The entry of a file without xattrs or other names, whose content is nothing or one chunk.
void writePlainFile(Writer& writer, Bytes name, const Stat& stat, Bytes hash);

// Whether an entry, and a listing, can hold the stat's size and times.
bool fits(const Stat& stat);

}  // namespace varve
