#include "format/chunker.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace varve {

namespace {

constexpr uint32_t kCutBelow = uint32_t{1} << (32 - 15);
// A byte no longer affects the rolling hash after this many shifts.
constexpr size_t kWindow = 32;

constexpr auto kGear = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); byte++) table[byte] = mix32(byte + 1);
  return table;
}();

// Returns where the first long run of zeros starts, or the size if there is none. Probing one byte in kMinZeroRun
// is enough, because any such run covers a probed byte.
size_t startOfZeroRun(Bytes bytes) {
  for (size_t probe = kMinZeroRun - 1; probe < bytes.size(); probe += kMinZeroRun) {
    if (bytes[probe] != 0) continue;
    size_t first = probe;
    while (first > 0 && bytes[first - 1] == 0) first--;
    if (leadingZeros(bytes.substr(first, kMinZeroRun)) == kMinZeroRun) return first;
  }
  return bytes.size();
}

size_t gearCut(Bytes bytes) {
  if (bytes.size() <= kMinChunk) return bytes.size();
  uint32_t hash = 0;
  const auto roll = [&](size_t at) { hash = (hash << 1) + kGear[static_cast<uint8_t>(bytes[at])]; };
  size_t at = kMinChunk - kWindow;
  for (; at < kMinChunk; at++) roll(at);
  for (; at < bytes.size() && hash >= kCutBelow; at++) roll(at);
  return at;
}

}  // namespace

size_t leadingZeros(Bytes bytes) {
  size_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, &bytes[at], sizeof word);
    if (word != 0) break;
  }
  while (at < bytes.size() && bytes[at] == 0) at++;
  return at;
}

size_t Chunker::feed(Bytes bytes, bool isLast, std::vector<Piece>& pieces) {
  Bytes rest = bytes;
  while (!rest.empty()) {
    size_t length = leadingZeros(rest);
    inZeros = length >= (inZeros ? 1 : kMinZeroRun);
    if (!inZeros) {
      if (!isLast && rest.size() < kLookahead) break;
      length = gearCut(rest.substr(0, std::min(startOfZeroRun(rest.substr(0, kLookahead)), kMaxChunk)));
    }
    pieces.push_back({inZeros ? nullptr : rest.data(), length});
    rest.remove_prefix(length);
  }
  return bytes.size() - rest.size();
}

}  // namespace varve
