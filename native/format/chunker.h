// Content-defined chunking. Every constant here is part of the format: digests depend on where the cuts fall.
//
// Chunks average 96 KiB. The long minimum means that most files are one chunk and are never scanned for a cut, and
// that only a third of the bytes of a large file are.
#pragma once

#include <vector>

#include "format/bytes.h"

namespace varve {

constexpr size_t kMinChunk = size_t{64} * 1024;
constexpr size_t kMaxChunk = size_t{256} * 1024;
// The smallest hole that a filesystem makes. Runs are found by content, so a hole and written zeros hash alike.
constexpr size_t kMinZeroRun = 4096;
// The bytes needed to decide one cut: a whole chunk, and a run of zeros that starts at its last byte.
constexpr size_t kLookahead = kMaxChunk + kMinZeroRun;

// The 32-bit finaliser of MurmurHash3.
constexpr uint32_t mix32(uint32_t value) {
  value = (value ^ (value >> 16)) * 0x85ebca6b;
  value = (value ^ (value >> 13)) * 0xc2b2ae35;
  return value ^ (value >> 16);
}

// A chunk, or a run of zeros if `data` is null. One run may be split into several pieces.
struct Piece {
  const char* data;
  uint64_t length;
};

// Cuts a file that arrives in parts. The cuts do not depend on where the parts end.
struct Chunker {
  // Whether the bytes so far end inside a run of zeros. This is the chunker's only state.
  bool inZeros = false;

  // Returns the number of bytes consumed. Unless `isLast`, the rest must be passed again with the bytes that
  // follow.
  size_t feed(Bytes bytes, bool isLast, std::vector<Piece>& pieces);
};

size_t leadingZeros(Bytes bytes);

}  // namespace varve
