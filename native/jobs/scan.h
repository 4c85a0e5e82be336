// Compares directories with their records in the index, and reports those that differ to src/files/scan/scanner.ts.
// It goes on into the subdirectories that a record vouches for, and leaves it to TypeScript to ask for any others.
#pragma once

#include <set>

#include "format/index.h"
#include "jobs/jobs.h"
#include "system/cursor.h"

namespace varve {

class Scan {
 public:
  explicit Scan(Reader settings);

  // Adds the request's directories to those that are left, and visits as many as there is time for.
  std::string run(Job& job);
  // Only between runs. Empty if there is none.
  Bytes recordOf(Bytes path) const { return index_ ? index_->find(path) : Bytes(); }

 private:
  struct Visit {
    std::string path;
    // The encoded entry that the stored tree has there. Without one, it is sure to be reported.
    std::string base;
    // The fingerprint of the rules that a record must have been made under.
    std::string rules;
    // The only names to look at.
    std::optional<std::vector<Listed>> names;
  };
  struct Observed;
  struct Findings;

  void work(const Deadline& deadline, bool isAlone);
  void visit(const Visit& visit, Cursor& cursor, Findings& findings) const;
  void look(const Visit& visit, int directory, Findings& findings) const;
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
