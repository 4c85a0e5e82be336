#include "jobs/scan.h"

#include <algorithm>
#include <iterator>

#include "format/entry.h"
#include "format/listing.h"

namespace varve {

namespace {

// With fewer directories to visit, waking another thread takes longer than visiting them.
constexpr size_t kVisitsToShare = 8;
// Limits the size of one answer, and the time that TypeScript needs to process it.
constexpr size_t kMaxReportBytes = size_t{1024} * 1024;

enum class Outcome : uint8_t { Listed, Mount, Store, NotOpened, NotListed };

// See IndexRecord in src/files/scan/index-file.ts.
struct Record {
  Bytes rules, tree, version, listing, outline, leftOut;

  static Record read(Reader reader) {
    return {reader.sized(), reader.sized(), reader.sized(), reader.sized(), reader.sized(), reader.sized()};
  }
};

std::vector<Listed> sorted(std::vector<Listed> names) {
  std::sort(names.begin(), names.end(), [](const Listed& a, const Listed& b) { return a.name < b.name; });
  return names;
}

std::vector<Listed> namesIn(Bytes listing) {
  std::vector<Listed> names;
  for (Reader reader(listing); !reader.done();) {
    const Child child = Child::read(reader);
    names.push_back({std::string(child.name), child.isDirectory()});
  }
  return names;
}

struct Outline {
  // Their encoded entries, by name.
  std::map<Bytes, Bytes> directories;
  bool hasLinks = false;

  explicit Outline(Bytes encoded) {
    for (Reader reader(encoded); !reader.done();) {
      const Bytes start = reader.rest();
      const Entry entry = Entry::read(reader);
      if (entry.type == EntryType::Directory) directories.emplace(entry.name, reader.since(start));
      hasLinks = hasLinks || entry.type != EntryType::Directory;
    }
  }
};

}  // namespace

struct Scan::Observed {
  Writer listing;
  std::vector<std::string> directories;
  size_t count = 0;
  // The flags of all children, combined with OR.
  uint64_t flags = 0;
  bool hasIgnoreFile = false;
};

struct Scan::Findings {
  Writer report;
  std::vector<Visit> below;
  size_t entries = 0;
};

Scan::Scan(Reader settings)
    : root_(readDescriptor(settings)),
      boundaries_(Boundaries::read(settings)),
      timestamp_(readTime(settings)),
      hasVersions_(settings.flag()),
      indexPath_(settings.sized()),
      indexIdentity_(settings.sized()),
      ignoreFile_(settings.sized()),
      mapped_(readPaths(settings)),
      knownIgnoreFiles_(readPaths(settings)),
      wanted_(readPaths(settings)) {}

std::string Scan::run(Job& job) {
  Reader& request = job.request;
  const Deadline deadline(request);
  while (!request.done()) {
    Visit visit{std::string(request.sized()), std::string(request.sized()), std::string(request.sized()), {}};
    if (request.flag()) {
      visit.names.emplace();
      for (const std::string& name : readPaths(request)) visit.names->push_back({name, false});
    }
    todo_.push_back(std::move(visit));
  }
  if (!index_) {
    index_.emplace();
    if (!indexPath_.empty()) index_->load(indexPath_, indexIdentity_);
  }
  work(deadline, true);
  if (!todo_.empty()) job.threads.together(todo_.size(), [&] { work(deadline, false); });
  // Between batches, one open directory is enough.
  if (cursors_.size() > 1) cursors_.erase(cursors_.begin(), cursors_.end() - 1);
  Writer answer;
  answer.uint(todo_.size()).uint(std::exchange(entries_, 0)).fixed(reports_.view());
  reports_.clear();
  return answer.take();
}

void Scan::work(const Deadline& deadline, bool isAlone) {
  std::unique_lock lock(mutex_);
  if (cursors_.empty()) cursors_.emplace_back(root_);
  Cursor cursor = std::move(cursors_.back());
  cursors_.pop_back();
  // At least one directory is visited, even if the deadline passed before the job began.
  for (bool isFirst = !isAlone; !(isAlone && todo_.size() >= kVisitsToShare); isFirst = false) {
    changed_.wait(lock, [&] { return !todo_.empty() || busy_ == 0; });
    if (todo_.empty() || reports_.size() > kMaxReportBytes || (!isFirst && deadline.hasPassed())) break;
    const Visit next = std::move(todo_.back());
    todo_.pop_back();
    busy_++;
    lock.unlock();
    Findings findings;
    std::exception_ptr error;
    try {
      visit(next, cursor, findings);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    busy_--;
    changed_.notify_all();
    if (error) std::rethrow_exception(error);
    std::move(findings.below.rbegin(), findings.below.rend(), std::back_inserter(todo_));
    reports_.fixed(findings.report.view());
    entries_ += findings.entries;
  }
  cursors_.push_back(std::move(cursor));
}

void Scan::visit(const Visit& visit, Cursor& cursor, Findings& findings) const {
  Outcome failure = Outcome::NotOpened;
  try {
    const int directory = cursor.at(visit.path);
    failure = Outcome::NotListed;
    scanDirectory(visit, directory, findings);
  } catch (const SystemError& error) {
    cursor.leave();
    findings.below.clear();
    writeError(findings.report.sized(visit.path).sized(visit.base).code(failure), error);
  }
}

void Scan::scanDirectory(const Visit& visit, int directory, Findings& findings) const {
  const auto report = [&](Outcome outcome) -> Writer& {
    return findings.report.sized(visit.path).sized(visit.base).code(outcome);
  };
  const bool isRoot = visit.path.empty();
  const Stat stat = statOf({directory});
  if (!isRoot && boundaries_.include(stat)) {
    report(stat.identity == boundaries_.store ? Outcome::Store : Outcome::Mount);
    return;
  }
  const Bytes encoded = index_->find(visit.path);
  const Record record = encoded.empty() ? Record{} : Record::read(Reader(encoded));

  // A directory with an unchanged version has the same names and still no xattrs, so neither needs to be listed.
  Writer version;
  if (hasVersions_ && !visit.names && stat.ctime < timestamp_) {
    version.uint(stat.identity.device)
        .uint(stat.identity.inode)
        .sint(stat.ctime.seconds)
        .uint(stat.ctime.nanoseconds);
  }
  const bool isKnown = version.size() > 0 && version.view() == record.version;
  const auto names = visit.names ? *visit.names : isKnown ? namesIn(record.listing) : sorted(list(directory));
  Observed observed = observe(visit.path, directory, names);
  if (isKnown && observed.count < names.size()) observed = observe(visit.path, directory, sorted(list(directory)));
  const Metadata metadata = Metadata::of(stat, isKnown || isRoot ? Xattrs{} : xattrsOf({directory}));
  if (!metadata.xattrs.empty()) version.clear();
  findings.entries = observed.count;

  // If the record is for the expected tree and the same exclude rules, its stored subdirectories are not excluded.
  Reader base(visit.base);
  const std::optional<Entry> expected = base.done() ? std::nullopt : std::optional(Entry::read(base));
  const bool hasNewRules = observed.hasIgnoreFile && !knownIgnoreFiles_.contains(visit.path);
  const bool usesRecord =
      !encoded.empty() && expected && expected->hash == record.tree && visit.rules == record.rules && !hasNewRules;
  if (usesRecord) {
    const Outline outline(record.outline);
    for (const std::string& name : observed.directories) {
      const auto stored = outline.directories.find(name);
      if (stored == outline.directories.end()) continue;
      findings.below.push_back({joinPath(visit.path, name), std::string(stored->second), visit.rules, {}});
    }
    const bool isAsRecorded = expected->metadata == metadata && (isKnown || version.size() == 0) &&
                              observed.listing.view() == record.listing &&
                              (observed.flags & Child::kUncacheable) == 0;
    // Left-out paths and hard links are reported by every scan, even if nothing has changed.
    const bool isOfInterest = findings.below.size() < observed.directories.size() || !record.leftOut.empty() ||
                              outline.hasLinks || (observed.flags & Child::kLinked) != 0 ||
                              wanted_.contains(visit.path);
    if (isAsRecorded && !isOfInterest && !isRoot) return;
  }
  metadata.write(report(Outcome::Listed));
  findings.report.sized(version.view()).sized(observed.listing.view()).sized(encoded);
  findings.report.flag((observed.flags & Child::kUncacheable) == 0).flag(usesRecord);
}

Scan::Observed Scan::observe(Bytes path, int directory, const std::vector<Listed>& names) const {
  Observed observed;
  for (const auto& [name, isDirectory] : names) {
    // A subdirectory's stat is taken when that directory is visited.
    const auto stat = isDirectory ? std::nullopt : statAt(directory, name);
    if (isDirectory || (stat && stat->type == S_IFDIR)) {
      Child::writeDirectory(observed.listing, name);
      observed.directories.push_back(name);
    } else if (stat) {
      const bool isMapped = !mapped_.empty() && mapped_.contains(joinPath(path, name));
      observed.flags |= Child::write(observed.listing, name, *stat, stat->ctime < timestamp_ && !isMapped);
    } else {
      continue;
    }
    observed.count++;
    observed.hasIgnoreFile = observed.hasIgnoreFile || name == ignoreFile_;
  }
  return observed;
}

std::string updateIndex(Job& job) {
  const std::string path(job.request.sized());
  const Bytes identity = job.request.sized();
  Index::update(path, identity, job.request.rest());
  return {};
}

}  // namespace varve
