#include "format/pages.h"

#include <algorithm>
#include <cstring>

#include "format/chunker.h"
#include "format/codec.h"
#include "format/entry.h"

namespace varve {

namespace {

constexpr size_t kMaxNameBytes = 255;
constexpr size_t kMinItems = 32;
constexpr size_t kMaxItems = 256;
constexpr size_t kMaxLeafBytes = size_t{64} * 1024;
constexpr uint32_t kBoundaryMask = 31;
constexpr Bytes kLeafHeader("D\0", 2);

struct Item {
  Bytes name;
  Bytes encoded;
  Leaf totals;
};

// Hashes only the name (FNV-1a), so that editing a file moves no page boundary.
bool mayEndLeaf(Bytes name) {
  uint32_t hash = 0x811c9dc5;
  for (const char byte : name) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x01000193;
  return (mix32(hash) & kBoundaryMask) == 0;
}

}  // namespace

std::vector<Leaf> writeLeaves(Memory into, Bytes entries) {
  std::vector<Item> items;
  for (Reader reader(entries); !reader.done();) {
    const Bytes start = reader.rest();
    const Entry entry = Entry::read(reader);
    if (entry.name.size() > kMaxNameBytes) return {};
    items.push_back({entry.name, reader.since(start), {0, 1 + entry.entriesBelow, entry.files, entry.size}});
  }
  std::stable_sort(items.begin(), items.end(), [](const Item& a, const Item& b) { return a.name < b.name; });

  std::vector<Leaf> leaves;
  size_t count = 0;
  const auto append = [&](Bytes bytes) {
    if (bytes.size() > into.size()) throw Malformed("the leaves do not fit");
    std::copy(bytes.begin(), bytes.end(), into.begin());
    into = into.subspan(bytes.size());
    leaves.back().length += bytes.size();
  };
  for (size_t index = 0; index < items.size(); index++) {
    const auto& [name, encoded, totals] = items[index];
    if (index + 1 < items.size() && items[index + 1].name == name) continue;
    if (count++ == 0) {
      leaves.emplace_back();
      append(kLeafHeader);
    }
    append(encoded);
    Leaf& leaf = leaves.back();
    leaf = {leaf.length, leaf.entries + totals.entries, leaf.files + totals.files, leaf.bytes + totals.bytes};
    if (leaf.entries > kMaxUint || leaf.bytes > kMaxUint) return {};
    const bool isFull = count >= kMaxItems || (count > 1 && leaf.length >= kMaxLeafBytes);
    if (isFull || (count >= kMinItems && mayEndLeaf(name))) count = 0;
  }
  return leaves;
}

void writeIndexRows(Memory into, Bytes hashes, Bytes counts) {
  using Row = std::array<char, kHashBytes + sizeof(uint32_t) + sizeof(uint16_t)>;
  std::vector<Row> rows;
  Reader hashReader(hashes);
  Reader countReader(counts);
  for (uint32_t frame = 0; !countReader.done(); frame++) {
    uint32_t count = 0;
    std::memcpy(&count, countReader.fixed(sizeof count).data(), sizeof count);
    for (uint32_t slot = 0; slot < count; slot++) {
      Row& row = rows.emplace_back();
      std::memcpy(row.data(), hashReader.fixed(kHashBytes).data(), kHashBytes);
      std::memcpy(&row[kHashBytes], &frame, sizeof(uint32_t));
      std::memcpy(&row[kHashBytes + sizeof(uint32_t)], &slot, sizeof(uint16_t));
    }
  }
  if (into.size() != rows.size() * sizeof(Row)) throw Malformed("the rows do not fit");
  std::stable_sort(rows.begin(), rows.end(),
                   [](const Row& a, const Row& b) { return std::memcmp(a.data(), b.data(), kHashBytes) < 0; });
  if (!rows.empty()) std::memcpy(into.data(), rows.data(), into.size());
}

}  // namespace varve
