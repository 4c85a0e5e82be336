// Opens a workspace's files for reading, and detects whether they have writers. This is the batch counterpart of
// src/files/opener.ts.
#pragma once

#include <set>
#include <variant>

#include "jobs/jobs.h"
#include "system/cursor.h"

namespace varve {

// The directory that a job reads from, shared by all its threads.
class Source {
 public:
  explicit Source(Reader& request);

  // Whether a file may have been written since the timestamp. A ctime equal to the timestamp counts only if the
  // file may still have writers.
  bool isRecent(const Stat& stat, bool hasNoWriters) const {
    return stat.ctime == timestamp_ ? !hasNoWriters : stat.ctime > timestamp_;
  }
  // Passes to TypeScript the descriptors that must stay open. See src/platform/host-locks.ts.
  void writeKept(Writer& answer) const;

 private:
  friend class SourceFile;
  friend class SourceCursor;

  int root_;
  // An overlay's upper directory, or -1.
  int upper_;
  Time timestamp_;
  std::set<std::string> mapped_;
  // Files that already have a kept descriptor, and must not be opened again.
  std::set<Identity> keptInodes_;
  std::mutex mutex_;
  // Never closed here, even if the job fails for lack of memory: a leak does less harm than a dropped lock.
  std::vector<int> kept_;
};

// An open file. Where possible, a read lease blocks writers until the file is closed.
class SourceFile {
 public:
  SourceFile(Source& source, Descriptor file) : source_(&source), file_(std::move(file)) {}
  SourceFile(SourceFile&&) = default;
  // Keeps the descriptor open if closing it could drop one of the host's POSIX locks.
  ~SourceFile();

  int operator*() const { return *file_; }

  Writers writers = Writers::Unknown;

 private:
  Source* source_;
  Descriptor file_;
};

// Why a file was not opened.
enum class NoFile : uint8_t { Gone, Replaced, Kept };

// Opens a source's files for one thread.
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
