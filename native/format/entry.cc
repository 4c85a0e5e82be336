#include "format/entry.h"

#include <algorithm>

#include "format/codec.h"

namespace varve {

namespace {

constexpr uint64_t kTypeMask = 7;
constexpr uint64_t kLinked = 16;
constexpr uint64_t kHasXattrs = 32;

}  // namespace

Metadata Metadata::of(const Stat& stat, Xattrs xattrs) {
  std::erase_if(xattrs, [](const auto& xattr) { return xattr.first == "security.selinux"; });
  return {stat.mode, stat.uid, stat.gid, stat.mtime, std::move(xattrs)};
}

void Metadata::write(Writer& writer) const {
  writer.uint(mode).uint(uid).uint(gid).wide(static_cast<uint64_t>(mtime.seconds)).uint(mtime.nanoseconds);
  writer.uint(xattrs.size());
  for (const auto& [name, value] : xattrs) writer.sized(name).sized(value);
}

Entry Entry::read(Reader& reader) {
  Entry entry;
  entry.name = reader.sized();
  const uint64_t tag = reader.uint();
  if ((tag & kTypeMask) > static_cast<uint64_t>(EntryType::BlockDevice))
    throw Malformed("an entry has an unknown type");
  entry.type = static_cast<EntryType>(tag & kTypeMask);
  entry.metadata = {reader.uint32(), reader.uint32(), reader.uint32(), {reader.sint(), reader.uint32()}, {}};
  if ((tag & kLinked) != 0) reader.sized();
  for (uint64_t left = (tag & kHasXattrs) != 0 ? reader.uint() : 0; left > 0; left--) {
    const Bytes name = reader.sized();
    entry.metadata.xattrs.emplace_back(name, reader.sized());
  }
  switch (entry.type) {
    case EntryType::File:
      entry.files = 1;
      entry.size = reader.uint(kMaxUint);
      if (entry.size > 0) entry.hash = reader.fixed(kHashBytes);
      break;
    case EntryType::Directory:
      entry.entriesBelow = reader.uint(kMaxUint);
      if (entry.entriesBelow == 0) break;
      entry.files = reader.uint(entry.entriesBelow);
      entry.size = reader.uint(kMaxUint);
      entry.hash = reader.fixed(kHashBytes);
      break;
    case EntryType::Symlink: entry.target = reader.sized(); break;
    case EntryType::Fifo: break;
    case EntryType::CharDevice:
    case EntryType::BlockDevice: reader.uint(); reader.uint();
  }
  return entry;
}

void writePlainFile(Writer& writer, Bytes name, const Stat& stat, Bytes hash) {
  writer.sized(name).code(EntryType::File).uint(stat.mode).uint(stat.uid).uint(stat.gid);
  writer.sint(stat.mtime.seconds).uint(stat.mtime.nanoseconds).uint(stat.size).fixed(hash);
}

bool fits(const Stat& stat) {
  // Times get half the range, so that the difference of any two fits.
  const auto isInRange = [](Time time) { return time.seconds > -kMaxInt / 2 && time.seconds < kMaxInt / 2; };
  return stat.size <= kMaxUint && isInRange(stat.mtime) && isInRange(stat.ctime);
}

}  // namespace varve
