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

struct SealedFrame {
  size_t length = 0;
  Hash seal{};
  // All the chunks' hashes, then all their lengths as u32.
  std::string contents;
};

// The most that a frame of these chunks can take.
size_t frameBound(std::span<const Chunk> chunks);
SealedFrame writeFrame(Memory into, std::span<const Chunk> chunks, Effort effort);

// An unpacked frame. It keeps its memory from one use to the next.
class Frame {
 public:
  // The bytes may be hostile: anything but a frame is Malformed.
  void unpack(Bytes stored);
  // Throws Malformed unless the object there has this hash.
  Bytes object(size_t slot, Bytes hash) const;

 private:
  std::vector<char> body_;
  std::vector<size_t> offsets_;
};

}  // namespace varve
