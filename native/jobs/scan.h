// Compares directories with their records in the index, and reports those that differ to src/files/scan/scanner.ts.
// The scan descends by itself into the subdirectories that a matching record lists. TypeScript must request any
// others.
#pragma once

#include <set>

#include "format/index.h"
#include "jobs/jobs.h"
#include "system/cursor.h"

namespace varve {

class Scan {
 public:
  explicit Scan(Reader settings);

  // Queues the request's directories, and visits as many queued directories as the deadline allows.
  std::string run(Job& job);
  // Returns an empty view if there is no record. Must not be called while `run` is in progress.
  Bytes recordOf(Bytes path) const { return index_ ? index_->find(path) : Bytes(); }

 private:
  struct Visit {
    std::string path;
    // The stored tree's encoded entry at this path. If there is none, the directory is always reported.
    std::string base;
    // The fingerprint of the exclude rules. A record that was made under other rules does not match.
    std::string rules;
    // If set, only these names are scanned.
    std::optional<std::vector<Listed>> names;
  };
  struct Observed;
  struct Findings;

  void work(const Deadline& deadline, bool isAlone);
  void visit(const Visit& visit, Cursor& cursor, Findings& findings) const;
  void scanDirectory(const Visit& visit, int directory, Findings& findings) const;
  Observed observe(Bytes path, int directory, const std::vector<Listed>& names) const;

  int root_;
  Boundaries boundaries_;
  Time timestamp_;
  bool hasVersions_;
  std::string indexPath_;
  std::string indexIdentity_;
  std::string ignoreFile_;
  std::set<std::string> mapped_;
  std::set<std::string> knownIgnoreFiles_;
  std::set<std::string> wanted_;
  std::optional<Index> index_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Visit> todo_;
  size_t busy_ = 0;
  std::vector<Cursor> cursors_;
  Writer reports_;
  uint64_t entries_ = 0;
};

}  // namespace varve
