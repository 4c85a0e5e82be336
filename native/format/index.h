// The index of a directory tree: a file with one record for each directory. src/files/scan/index-file.ts says what
// the records mean. It is never synced, and whatever is wrong with it makes it count as empty.
//
//   header    sized identity, u64 length of the file that counts, u64 that length when it was last rewritten
//   blocks    sized changes, u64 checksum of those
//   change    sized path, sized record; an empty record deletes the path and all below it
#pragma once

#include <map>

#include "format/bytes.h"

namespace varve {

class Index {
 public:
  // A file with another identity is from another boot, store or version.
  void load(const std::string& path, Bytes identity);
  // Empty if there is none.
  Bytes find(Bytes directory) const;

  // Appends the changes, or rewrites the file once it has grown by half. It fails while another thread does
  // so. Whenever it is killed, the file has the old records, the new ones or none.
  static void update(const std::string& path, Bytes identity, Bytes changes);

 private:
  void read(int file, Bytes identity);
  void apply(Bytes changes);

  std::string bytes_;
  std::map<Bytes, Bytes> records_;
};

}  // namespace varve
