// SHA-256, from the OpenSSL that is part of Node.js, and zstd.
#pragma once

#include <zstd.h>

#include <array>
#include <memory>

#include "format/bytes.h"

namespace varve {

constexpr size_t kHashBytes = 32;
using Hash = std::array<char, kHashBytes>;

inline Bytes bytesOf(const Hash& hash) {
  return {hash.data(), hash.size()};
}

Hash sha256(Bytes bytes);
// Finds accidents, not forgeries, at a tenth of the cost.
uint64_t checksum(Bytes bytes);

// zstd's parameters. Zero leaves one to the level.
struct Effort {
  int level = 0;
  int hashLog = 0;
  int minMatch = 0;
};

// Returns the length of the result, or zero if that does not fit.
size_t compress(Memory into, Bytes bytes, Effort effort);
// Throws Malformed. By then it has written every block before the one that failed.
size_t decompress(Memory into, Bytes bytes);

// One step of a stream: zstd's hint of what is left to do, and the bytes that it wrote and read.
struct Step {
  size_t pending;
  size_t produced;
  size_t consumed;
};

// A stream as the zstd command writes it by default.
class Compressor {
 public:
  Compressor();
  Step step(Memory into, Bytes bytes, bool isLast);

 private:
  std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context_;
};

class Decompressor {
 public:
  explicit Decompressor(int maxWindowLog);
  Step step(Memory into, Bytes bytes);

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_;
};

}  // namespace varve
