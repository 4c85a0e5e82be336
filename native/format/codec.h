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
// XXH64, which detects accidental damage but not tampering, at a tenth of the cost of SHA-256.
uint64_t checksum(Bytes bytes);

// zstd's parameters. Zero means the level's default.
struct Effort {
  int level = 0;
  int hashLog = 0;
  int minMatch = 0;
};

// Returns the length of the result, or zero if that does not fit.
size_t compress(Memory into, Bytes bytes, Effort effort);
// Throws Malformed on damaged input. All blocks before the damaged one have then been written to `into`.
size_t decompress(Memory into, Bytes bytes);

// One step of a stream: zstd's hint of how much work remains, and the numbers of bytes written and read.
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
