#include "format/frame.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace varve {

namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kMaxSharedFrameBytes = size_t{2} * 1024 * 1024;
constexpr uint8_t kChunkKind = 1;
constexpr uint8_t kLastKind = 3;
constexpr uint8_t kRaw = 0;
constexpr uint8_t kZstd = 1;

struct Header {
  uint8_t kind;
  uint8_t codec;
  uint16_t count;
  uint32_t storedLength;
  uint32_t rawLength;
  uint32_t zero;

  bool isValid() const {
    const bool lengthsAgree =
        codec == kRaw ? storedLength == rawLength : codec == kZstd && storedLength < rawLength;
    const bool countFits = count > 0 && sizeof(uint32_t) * count <= rawLength;
    const size_t maxLength = count > 1 ? kMaxSharedFrameBytes : kMaxFrameBytes;
    return kind >= kChunkKind && kind <= kLastKind && lengthsAgree && countFits && rawLength <= maxLength &&
           zero == 0;
  }
};
static_assert(sizeof(Header) == kFrameHeaderBytes);

void appendLengths(std::string& to, std::span<const Chunk> chunks) {
  for (const Chunk& chunk : chunks) {
    const auto length = std::bit_cast<std::array<char, 4>>(static_cast<uint32_t>(chunk.bytes.size()));
    to.append(length.data(), length.size());
  }
}

}  // namespace

size_t frameBound(std::span<const Chunk> chunks) {
  size_t bound = kFrameHeaderBytes;
  for (const Chunk& chunk : chunks) bound += chunk.bytes.size() + sizeof(uint32_t);
  return bound;
}

EncodedFrame writeFrame(Memory into, std::span<const Chunk> chunks, Effort effort) {
  const size_t bound = frameBound(chunks);
  if (chunks.empty() || chunks.size() > UINT16_MAX || bound > std::min(into.size(), kMaxSharedFrameBytes)) {
    throw Malformed("the chunks do not fit in a frame");
  }
  thread_local std::string body;
  body.clear();
  for (const Chunk& chunk : chunks) body.append(chunk.bytes);
  appendLengths(body, chunks);

  const Memory stored = into.subspan(kFrameHeaderBytes, body.size());
  const size_t packed = compress(stored.first(body.size() - 1), body, effort);
  if (packed == 0) std::copy(body.begin(), body.end(), stored.begin());
  const auto rawLength = static_cast<uint32_t>(body.size());
  const Header header{kChunkKind,
                      packed == 0 ? kRaw : kZstd,
                      static_cast<uint16_t>(chunks.size()),
                      packed == 0 ? rawLength : static_cast<uint32_t>(packed),
                      rawLength,
                      0};
  std::memcpy(into.data(), &header, sizeof header);

  EncodedFrame frame;
  frame.length = kFrameHeaderBytes + header.storedLength;
  for (const Chunk& chunk : chunks) frame.contents.append(chunk.hash);
  appendLengths(frame.contents, chunks);
  frame.checksum = sha256(std::string(bytesOf(sha256(bytesOf(into.first(frame.length))))) + frame.contents);
  return frame;
}

void Frame::unpack(Bytes stored) {
  offsets_.clear();
  Header header{};
  Reader reader(stored);
  std::memcpy(&header, reader.fixed(sizeof header).data(), sizeof header);
  const Bytes packed = reader.rest();
  if (!header.isValid() || packed.size() != header.storedLength) throw Malformed("a frame's header is malformed");
  body_.resize(std::max<size_t>(body_.size(), header.rawLength));
  const Memory body = Memory(body_).first(header.rawLength);
  if (header.codec == kRaw) {
    std::copy(packed.begin(), packed.end(), body.begin());
  } else if (decompress(body, packed) != body.size()) {
    throw Malformed("a frame unpacks to the wrong length");
  }
  const size_t table = body.size() - sizeof(uint32_t) * header.count;
  std::vector<size_t> offsets{0};
  for (size_t at = table; at < body.size(); at += sizeof(uint32_t)) {
    uint32_t length = 0;
    std::memcpy(&length, &body[at], sizeof length);
    offsets.push_back(offsets.back() + length);
  }
  if (offsets.back() != table) throw Malformed("a frame's lengths do not add up");
  offsets_ = std::move(offsets);
}

Bytes Frame::object(size_t slot, Bytes hash) const {
  if (offsets_.empty() || slot >= offsets_.size() - 1) throw Malformed("a frame lacks an object");
  const Bytes bytes(body_.data() + offsets_[slot], offsets_[slot + 1] - offsets_[slot]);
  if (bytesOf(sha256(bytes)) != hash) throw Malformed("an object does not match its hash");
  return bytes;
}

}  // namespace varve
