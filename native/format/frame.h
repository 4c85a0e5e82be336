// Frames of chunks, as src/layers/packs/frame.ts describes them.
#pragma once

#include <vector>

#include "format/codec.h"

namespace varve {

constexpr size_t kFrameHeaderBytes = 16;
constexpr size_t kMaxFrameBytes = size_t{16} * 1024 * 1024;

struct Chunk {
  Bytes hash;
  Bytes bytes;
};

struct EncodedFrame {
  size_t length = 0;
  Hash checksum{};
  // All the chunks' hashes, then all their lengths as u32.
  std::string contents;
};

// The largest possible size of a frame with these chunks.
size_t frameBound(std::span<const Chunk> chunks);
EncodedFrame writeFrame(Memory into, std::span<const Chunk> chunks, Effort effort);

// An unpacked frame. Its buffer is reused by the next `unpack`.
class Frame {
 public:
  // The input is untrusted. Throws Malformed unless it is a valid frame.
  void unpack(Bytes stored);
  // Throws Malformed unless the object in `slot` has this hash.
  Bytes object(size_t slot, Bytes hash) const;

 private:
  std::vector<char> body_;
  std::vector<size_t> offsets_;
};

}  // namespace varve
