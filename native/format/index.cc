#include "format/index.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "format/codec.h"
#include "system/files.h"

namespace varve {

namespace {

// A rewrite copies this much at a time.
constexpr size_t kBlockBytes = 256 << 10;

struct Lengths {
  uint64_t current = 0;
  uint64_t rewritten = 0;
};

// Fails instead of waiting, because the lock's holder may be a stopped process.
class WriteLock {
 public:
  explicit WriteLock(int file) : file_(file) { check(flock(file, LOCK_EX | LOCK_NB), "flock"); }
  WriteLock(const WriteLock&) = delete;
  // Closing would not unlock while a child that is being spawned still shares the descriptor.
  ~WriteLock() { flock(file_, LOCK_UN); }

 private:
  int file_;
};

template <typename Value>
std::string encode(const Value& value) {
  const auto bytes = std::bit_cast<std::array<char, sizeof value>>(value);
  return {bytes.data(), bytes.size()};
}

std::string headerOf(Bytes identity, Lengths lengths) {
  return Writer().sized(identity).fixed(encode(lengths)).take();
}

std::string blockOf(Bytes changes) {
  return Writer().sized(changes).fixed(encode(checksum(changes))).take();
}

class ChangeWriter {
 public:
  // `path` must stay valid until the next call.
  void add(Bytes path, Bytes record) {
    const auto shared = static_cast<size_t>(std::ranges::mismatch(path, last_).in1 - path.begin());
    writer_.uint(shared).sized(path.substr(shared)).sized(record);
    last_ = path;
  }

  std::string take() { return writer_.take(); }

 private:
  Writer writer_;
  Bytes last_;
};

std::string changesIn(Bytes request) {
  ChangeWriter changes;
  for (Reader reader(request); !reader.done();) {
    const Bytes path = reader.sized();
    changes.add(path, reader.sized());
  }
  return changes.take();
}

// Returns zeros unless the file is an index with this identity.
Lengths lengthsIn(int file, Bytes identity) {
  const std::string expected = headerOf(identity, {});
  const size_t lengthsAt = expected.size() - sizeof(Lengths);
  std::string header(expected.size(), '\0');
  if (readAt(file, header, 0) < header.size() || header.compare(0, lengthsAt, expected, 0, lengthsAt) != 0)
    return {};
  Lengths lengths;
  std::memcpy(&lengths, &header[lengthsAt], sizeof lengths);
  const bool isValid = header.size() <= lengths.rewritten && lengths.rewritten <= lengths.current;
  return isValid && lengths.current <= statOf({file}).size ? lengths : Lengths{};
}

}  // namespace

void Index::load(const std::string& path, Bytes identity) {
  try {
    read(*openFile(AT_FDCWD, path, O_RDONLY), identity);
  } catch (const SystemError&) {
    records_.clear();
  }
}

void Index::read(int file, Bytes identity) {
  bytes_.resize(lengthsIn(file, identity).current);
  if (bytes_.empty() || readAt(file, bytes_, 0) < bytes_.size()) return;
  try {
    Reader reader(bytes_);
    reader.fixed(headerOf(identity, {}).size());
    while (!reader.done()) {
      const Bytes changes = reader.sized();
      if (reader.fixed(sizeof(uint64_t)) != encode(checksum(changes))) throw Malformed("a block is damaged");
      apply(changes);
    }
  } catch (const Malformed&) {
    records_.clear();
  }
}

void Index::apply(Bytes changes) {
  std::string path;
  for (Reader reader(changes); !reader.done();) {
    const uint64_t shared = reader.uint();
    if (shared > path.size()) throw Malformed("a path shares too much");
    path.resize(shared);
    path += reader.sized();
    set(path, reader.sized());
  }
}

void Index::set(const std::string& path, Bytes record) {
  if (!record.empty()) {
    records_.insert_or_assign(records_.end(), path, record);
  } else if (path.empty()) {
    records_.clear();
  } else {
    records_.erase(path);
    // "0" is the byte after "/".
    records_.erase(records_.lower_bound(path + '/'), records_.lower_bound(path + '0'));
  }
}

Bytes Index::find(Bytes directory) const {
  const auto found = records_.find(directory);
  return found == records_.end() ? Bytes() : found->second;
}

void Index::update(const std::string& path, Bytes identity, Bytes request) {
  const int flags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
  const Descriptor file(check(uninterrupted([&] { return open(path.c_str(), flags, 0600); }), "open"));
  const WriteLock lock(*file);
  const Lengths lengths = lengthsIn(*file, identity);
  if (lengths.current - lengths.rewritten + request.size() < lengths.rewritten / 2) {
    const std::string block = blockOf(changesIn(request));
    writeAt(*file, block, static_cast<int64_t>(lengths.current));
    writeAt(*file, headerOf(identity, {lengths.current + block.size(), lengths.rewritten}), 0);
    return;
  }
  Index index;
  index.read(*file, identity);
  for (Reader reader(request); !reader.done();) {
    const std::string directory(reader.sized());
    index.set(directory, reader.sized());
  }
  // Rewrite in place: ext4 starts writeback when a file is renamed over another, and the next sync would wait for
  // it.
  const std::string empty = headerOf(identity, {});
  if (lengths.current == 0) setMode({*file}, 0600);
  writeAt(*file, empty, 0);
  uint64_t length = empty.size();
  for (auto next = index.records_.begin(); next != index.records_.end();) {
    ChangeWriter some;
    for (size_t size = 0; next != index.records_.end() && size < kBlockBytes; ++next) {
      some.add(next->first, next->second);
      size += next->second.size();
    }
    const std::string block = blockOf(some.take());
    writeAt(*file, block, static_cast<int64_t>(length));
    length += block.size();
  }
  truncate(*file, static_cast<int64_t>(length));
  writeAt(*file, headerOf(identity, {length, length}), 0);
}

}  // namespace varve
