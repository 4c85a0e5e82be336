// libFuzzer's targets: all in the addon that reads bytes which may be damaged or hostile. $VARVE_FUZZ_TARGET picks
// one. Malformed is a refusal. Any other exception, a sanitizer's report or a broken `require` is a failure.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>

#include "format/chunker.h"
#include "format/entry.h"
#include "format/frame.h"
#include "format/index.h"
#include "format/listing.h"

// In place of Node's SHA-256, a hash that a fuzzer can meet: the length. It still reads every byte.
extern "C" {
int SHA256_Init(void* context) {
  *static_cast<uint64_t*>(context) = 0;
  return 1;
}
int SHA256_Update(void* context, const void* bytes, size_t length) {
  *static_cast<uint64_t*>(context) += std::string(static_cast<const char*>(bytes), length).size();
  return 1;
}
int SHA256_Final(void* hash, void* context) {
  std::memset(hash, 0, varve::kHashBytes);
  std::memcpy(hash, context, sizeof(uint64_t));
  return 1;
}
}

namespace varve {

namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void requireWithin(Bytes part, Bytes whole) {
  require(part.empty() ||
          (part.data() >= whole.data() && part.data() + part.size() <= whole.data() + whole.size()));
}

void frames(Bytes input) {
  Frame frame;
  frame.unpack(input);
  for (size_t slot = 0; slot < 4; slot++) {
    for (size_t length = 0; length < 4; length++) {
      try {
        require(frame.object(slot, bytesOf(sha256(std::string(length, 'x')))).size() == length);
      } catch (const Malformed&) {
        continue;
      }
    }
  }
}

// Writes a frame, and reads it as it is and then with damage, which so reaches zstd under a valid header.
void damagedFrames(Bytes input) {
  Reader reader(input);
  const Bytes damage = reader.sized();
  std::vector<Chunk> chunks;
  while (!reader.done()) chunks.push_back({{}, reader.sized()});
  std::vector<char> stored(frameBound(chunks));
  const size_t length = writeFrame(stored, chunks, {2, 0, 0}).length;
  // To its very length, so that reading further is reported.
  stored = std::vector<char>(stored.data(), stored.data() + length);
  Frame frame;
  const auto readAll = [&] {
    frame.unpack(bytesOf(stored));
    std::vector<Bytes> objects;
    for (const Chunk& chunk : chunks) objects.push_back(frame.object(objects.size(), bytesOf(sha256(chunk.bytes))));
    return objects;
  };
  try {
    const auto objects = readAll();
    for (size_t slot = 0; slot < chunks.size(); slot++) require(objects[slot] == chunks[slot].bytes);
  } catch (const Malformed&) {
    require(false);
  }
  for (Reader edits(damage); !edits.done();) {
    const size_t at = edits.uint() % length;
    stored[at] = edits.fixed(1)[0];
  }
  readAll();
}

void entries(Bytes input) {
  for (Reader reader(input); !reader.done();) {
    const Entry entry = Entry::read(reader);
    for (const Bytes part : {entry.name, entry.hash, entry.target}) requireWithin(part, input);
    require(entry.type <= EntryType::BlockDevice && (entry.hash.empty() || entry.hash.size() == kHashBytes));
  }
}

void listings(Bytes input) {
  // Any stat that a filesystem may give is listed so that it reads back.
  Reader numbers(input);
  if (numbers.flag()) {
    Stat stat{.type = S_IFREG, .mode = numbers.uint32(), .size = numbers.uint(), .links = numbers.uint()};
    stat.identity = {numbers.uint(), numbers.uint()};
    stat.mtime = {numbers.sint(), numbers.uint32()};
    stat.ctime = {numbers.sint(), numbers.uint32()};
    Writer writer;
    Child::write(writer, "name", stat, true);
    Reader written(writer.view());
    const Child child = Child::read(written);
    require(written.done() && child.version == Version(stat).bytes());
    require(fits(stat) ? child.size == stat.size : (child.flags & Child::kUncacheable) != 0);
  }
  while (!numbers.done()) {
    const Child child = Child::read(numbers);
    for (const Bytes part : {child.name, child.version}) requireWithin(part, input);
  }
}

using Records = std::map<std::string, std::string>;

void applyTo(Records& records, Bytes path, Bytes record) {
  const auto isGone = [&](const auto& each) {
    return path.empty() || each.first == path || each.first.starts_with(std::string(path) + '/');
  };
  if (record.empty()) {
    std::erase_if(records, isGone);
  } else {
    records[std::string(path)] = record;
  }
}

// Updates an index and holds it to a model, and then damages it. It may forget, but never make a record up.
void indexes(Bytes input) {
  const std::string file = "fuzzed.index";
  const Bytes identity = "i";
  unlink(file.c_str());
  Reader reader(input);
  const Bytes damage = reader.sized();
  Records model;
  std::map<Bytes, std::set<Bytes>> written;
  while (!reader.done()) {
    const Bytes changes = reader.sized();
    for (Reader each(changes); !each.done();) {
      const Bytes path = each.sized();
      const Bytes record = each.sized();
      applyTo(model, path, record);
      written[path].insert(record);
    }
    Index::update(file, identity, changes);
  }
  if (written.empty()) return;
  Index sound;
  sound.load(file, identity);
  for (const auto& [path, records] : written) require(sound.find(path) == model[std::string(path)]);

  const Descriptor opened = openFile(AT_FDCWD, file, O_RDWR);
  for (Reader edits(damage); !edits.done();) {
    const auto at = static_cast<int64_t>(edits.uint(statOf({*opened}).size));
    const Bytes bytes = edits.sized();
    bytes.empty() ? truncate(*opened, at) : writeAt(*opened, bytes, at);
  }
  for (int round = 0; round < 2; round++) {
    Index damaged;
    damaged.load(file, identity);
    for (const auto& [path, records] : written)
      require(damaged.find(path).empty() || records.contains(damaged.find(path)));
    Index::update(file, identity, {});
  }
}

// The input gives runs of zeros and of other bytes, and the lengths of the parts in which they arrive.
void chunker(Bytes input) {
  Reader reader(input);
  const size_t step = 1 + reader.uint(2 * kLookahead);
  std::string bytes;
  while (!reader.done() && bytes.size() < 2 * kLookahead) {
    const size_t length = reader.uint(kLookahead + 1);
    uint32_t state = reader.uint32();
    const size_t start = bytes.size();
    bytes.resize(start + length);
    for (size_t at = start; state != 0 && at < bytes.size(); at++, state *= 0x9e3779b1)
      bytes[at] = static_cast<char>(state >> 24);
  }
  const auto cut = [&](size_t part) {
    std::vector<Piece> pieces;
    Chunker chunker;
    for (size_t used = 0, arrived = 0; used < bytes.size();) {
      arrived = std::min(bytes.size(), arrived + part);
      used += chunker.feed(Bytes(bytes).substr(used, arrived - used), arrived == bytes.size(), pieces);
    }
    std::vector<std::pair<bool, uint64_t>> extents;
    size_t at = 0;
    for (const auto& [data, length] : pieces) {
      require(data == nullptr ? leadingZeros(Bytes(bytes).substr(at, length)) == length
                              : data == &bytes[at] && length <= kMaxChunk);
      if (data != nullptr || extents.empty() || !extents.back().first) extents.emplace_back(data == nullptr, 0);
      extents.back().second += length;
      at += length;
    }
    require(at == bytes.size());
    return extents;
  };
  require(cut(std::max(step, bytes.size() / 64)) == cut(bytes.size()));
}

}  // namespace

}  // namespace varve

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace varve;
  static const auto target =
      std::map<Bytes, void (*)(Bytes)>{
          {"frames", frames},   {"damagedFrames", damagedFrames},
          {"entries", entries}, {"listings", listings},
          {"indexes", indexes}, {"chunker", chunker},
      }
          .at(std::getenv("VARVE_FUZZ_TARGET"));
  try {
    target({data, size});
  } catch (const Malformed&) {
    return 0;
  }
  return 0;
}
