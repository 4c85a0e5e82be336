#include "jobs/source.h"

#include <fcntl.h>

namespace varve {

namespace {

std::variant<Descriptor, NoFile> openRegular(Cursor& cursor, Bytes directory, const std::string& name) {
  try {
    return openFile(cursor.at(directory), name, O_RDONLY);
  } catch (const SystemError& error) {
    // ELOOP means that the name is now a symlink, and ENXIO that it is a socket.
    if (error.code == ELOOP || error.code == ENXIO) return NoFile::Replaced;
    if (error.isGone()) return NoFile::Gone;
    throw;
  }
}

}  // namespace

Source::Source(Reader& request)
    : root_(readDescriptor(request)),
      upper_(request.flag() ? readDescriptor(request) : -1),
      timestamp_(readTime(request)) {
  for (uint64_t left = request.uint(); left > 0; left--) mapped_.emplace(request.sized());
  for (uint64_t left = request.uint(); left > 0; left--) keptInodes_.insert({request.uint(), request.wide()});
}

void Source::writeKept(Writer& answer) const {
  answer.uint(kept_.size());
  for (const int descriptor : kept_) answer.uint(static_cast<uint64_t>(descriptor));
}

SourceFile::~SourceFile() {
  // A file with writers is always kept open, because it may be locked at any moment.
  if (!file_ || (writers != Writers::Some && !isLocked(*file_))) return;
  admitWriters(*file_);
  const std::lock_guard lock(source_->mutex_);
  source_->kept_.push_back(file_.release());
}

std::variant<SourceFile, NoFile> SourceCursor::open(Bytes directory, const std::string& name) {
  try {
    const auto stat = source_.keptInodes_.empty() ? std::nullopt : statAt(files_.at(directory), name);
    if (stat && source_.keptInodes_.contains(stat->identity)) return NoFile::Kept;
  } catch (const SystemError& error) {
    if (!error.isGone()) throw;
  }
  auto opened = openRegular(files_, directory, name);
  if (const auto* reason = std::get_if<NoFile>(&opened)) return *reason;
  SourceFile file(source_, std::move(std::get<Descriptor>(opened)));
  file.writers = findWriters(*file, directory, name);
  return file;
}

Writers SourceCursor::findWriters(int file, Bytes directory, const std::string& name) {
  if (!source_.mapped_.empty() && source_.mapped_.contains(joinPath(directory, name))) return Writers::Some;
  const Writers writers = lockOutWriters(file);
  if (writers == Writers::Unknown) exposeMappedWrites(file);
  if (writers != Writers::None || source_.upper_ < 0) return writers;
  // An overlay grants a lease on a file that is still mapped but no longer open, so check the upper file too.
  const auto real = openRegular(upper_, directory, name);
  const auto* descriptor = std::get_if<Descriptor>(&real);
  return descriptor != nullptr && lockOutWriters(**descriptor) == Writers::Some ? Writers::Some : Writers::None;
}

bool sameVersion(const Stat& a, const Stat& b) {
  return a.identity == b.identity && a.size == b.size && a.mtime == b.mtime && a.ctime == b.ctime;
}

}  // namespace varve
