// Opens a workspace's files for reading, and finds out whether anyone can write them meanwhile. It does for batches
// what src/files/opener.ts does for single files.
#pragma once

#include <set>
#include <variant>

#include "jobs/jobs.h"
#include "system/cursor.h"

namespace varve {

// What the threads of one job share.
class Source {
 public:
  explicit Source(Reader& request);

  // Whether a file may have been written since the stamp. In its very tick, that matters only if it still can be.
  bool isRecent(const Stat& stat, bool hasNoWriters) const {
    return stat.ctime == timestamp_ ? !hasNoWriters : stat.ctime > timestamp_;
  }
  // Hands over the descriptors that could not be closed. See src/platform/host-locks.ts.
  void writeKept(Writer& answer) const;

 private:
  friend class SourceFile;
  friend class SourceCursor;

  int root_;
  // An overlay's upper directory, or -1.
  int upper_;
  Time timestamp_;
  std::set<std::string> mapped_;
  // Those files must not be opened again.
  std::set<Identity> keptInodes_;
  std::mutex mutex_;
  std::vector<int> kept_;
};

// Writers are locked out of it, where that is possible, until it is closed.
class SourceFile {
 public:
  SourceFile(Source& source, Descriptor file) : source_(&source), file_(std::move(file)) {}
  SourceFile(SourceFile&&) = default;
  // Closing it could drop a lock of the host's. If so, it is kept.
  ~SourceFile();

  int operator*() const { return *file_; }

  Writers writers = Writers::Unknown;

 private:
  Source* source_;
  Descriptor file_;
};

// Why a file was not opened.
enum class NoFile : uint8_t { Gone, Replaced, Kept };

// One thread's way into a source.
class SourceCursor {
 public:
  explicit SourceCursor(Source& source) : source_(source), files_(source.root_), upper_(source.upper_) {}

  std::variant<SourceFile, NoFile> open(Bytes directory, const std::string& name);

 private:
  Writers findWriters(int file, Bytes directory, const std::string& name);

  Source& source_;
  Cursor files_;
  Cursor upper_;
};

bool sameVersion(const Stat& a, const Stat& b);

}  // namespace varve
