// The index of a directory tree: a file with one record for each directory. src/files/scan/index-file.ts says what
// the records mean. The file is never synced, and a damaged file is treated as empty.
//
//   header    sized identity, u64 valid length of the file, u64 its length after the last rewrite
//   blocks    sized changes, u64 checksum of the changes
//   change    uint bytes that its path shares with that of the change before, sized rest of the path, sized record
//
// An empty record deletes the path and all below it. Whole paths would grow with the square of a tree's depth.
#pragma once

#include <map>

#include "format/bytes.h"

namespace varve {

class Index {
 public:
  // A file with another identity is from another boot, store or version, and is treated as empty.
  void load(const std::string& path, Bytes identity);
  // Returns the directory's record, or an empty view if it has none.
  Bytes find(Bytes directory) const;

  // Appends the changes, or rewrites the file once it has grown by half. Fails if another update is in progress. If
  // the process is killed, the file has the old records, the new records or none. `request` has a sized path and a
  // sized record for each change.
  static void update(const std::string& path, Bytes identity, Bytes request);

 private:
  void read(int file, Bytes identity);
  void apply(Bytes changes);
  void set(const std::string& path, Bytes record);

  std::string bytes_;
  std::map<std::string, Bytes, std::less<>> records_;
};

}  // namespace varve
