#include "format/listing.h"

#include <algorithm>

#include "format/entry.h"

namespace varve {

Version::Version(const Stat& stat) {
  const auto addSigned = [&](int64_t value) {
    add((static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63));
  };
  const auto [mtime, ctime] = fits(stat) ? std::pair(stat.mtime, stat.ctime) : std::pair(Time{}, Time{});
  addSigned(mtime.seconds);
  add(mtime.nanoseconds);
  // After an ordinary write, ctime equals mtime, so storing the difference takes only two bytes.
  addSigned(ctime.seconds - mtime.seconds);
  add(ctime.nanoseconds ^ mtime.nanoseconds);
  add(stat.mode);
  add(stat.identity.inode >> 32);
  add(stat.identity.inode & UINT32_MAX);
}

void Version::add(uint64_t number) {
  for (; number > 127; number >>= 7) bytes_[length_++] = static_cast<char>(number | 128);
  bytes_[length_++] = static_cast<char>(number);
}

Child Child::read(Reader& reader) {
  Child child;
  child.name = reader.sized();
  child.flags = reader.uint();
  if (child.isDirectory()) return child;
  child.size = reader.uint();
  child.version = reader.sized();
  if ((child.flags & kLinked) != 0) reader.uint();
  return child;
}

void Child::writeDirectory(Writer& writer, Bytes name) {
  writer.sized(name).uint(S_IFDIR >> 12);
}

uint64_t Child::write(Writer& writer, Bytes name, const Stat& stat, bool isCacheable) {
  const uint64_t flags = stat.type >> 12 | (isCacheable && fits(stat) ? 0 : kUncacheable) |
                         (stat.links > 1 ? kLinked : 0) | (stat.isMount.value_or(false) ? kMount : 0);
  writer.sized(name).uint(flags).uint(std::min(stat.size, kMaxUint)).sized(Version(stat).bytes());
  // The device number changes with each mount of an overlay, so it is stored only for hard links, which need it.
  if (stat.links > 1) writer.uint(stat.identity.device);
  return flags;
}

}  // namespace varve
