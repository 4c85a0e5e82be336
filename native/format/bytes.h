// LEB128 integers and byte strings, as src/layers/encoding/bytes.ts writes and reads them.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace varve {

using Bytes = std::string_view;
// A writable buffer that the caller owns.
using Memory = std::span<char>;

// The largest integer that JavaScript holds exactly, and the largest magnitude of an encoded signed integer.
constexpr uint64_t kMaxUint = (uint64_t{1} << 53) - 1;
constexpr int64_t kMaxInt = (int64_t{1} << 52) - 1;

struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Writer {
 public:
  Writer& uint(uint64_t value) {
    for (; value > 127; value >>= 7) bytes_.push_back(static_cast<char>(value | 128));
    bytes_.push_back(static_cast<char>(value));
    return *this;
  }
  Writer& sint(int64_t value) {
    return uint((static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63));
  }
  Writer& flag(bool value) { return uint(value ? 1 : 0); }
  // Writes two 32-bit halves, because JavaScript cannot hold all 64 bits in one number.
  Writer& wide(uint64_t value) { return uint(value >> 32).uint(value & UINT32_MAX); }
  Writer& fixed(Bytes bytes) {
    bytes_.append(bytes);
    return *this;
  }
  Writer& sized(Bytes bytes) { return uint(bytes.size()).fixed(bytes); }
  template <typename Enum>
  Writer& code(Enum value) {
    return uint(static_cast<uint64_t>(value));
  }

  Bytes view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  void clear() { bytes_.clear(); }
  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

class Reader {
 public:
  explicit Reader(Bytes bytes) : rest_(bytes) {}

  uint64_t uint(uint64_t max = UINT64_MAX) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(fixed(1)[0]);
      value |= uint64_t{byte & 127U} << shift;
      if (byte > 127) continue;
      if (value > max) break;
      return value;
    }
    throw Malformed("a number is out of range");
  }
  uint32_t uint32() { return static_cast<uint32_t>(uint(UINT32_MAX)); }
  int64_t offset() { return static_cast<int64_t>(uint(kMaxUint)); }
  int64_t sint() {
    const uint64_t value = uint();
    return static_cast<int64_t>((value >> 1) ^ (0 - (value & 1)));
  }
  bool flag() { return uint(1) == 1; }
  uint64_t wide() {
    const uint64_t high = uint32();
    return high << 32 | uint32();
  }
  Bytes fixed(size_t length) {
    if (length > rest_.size()) throw Malformed("a record ends early");
    const Bytes bytes = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return bytes;
  }
  Bytes sized() { return fixed(uint()); }
  // `last` is the enum's last value.
  template <typename Enum>
  Enum code(Enum last) {
    return static_cast<Enum>(uint(static_cast<uint64_t>(last)));
  }

  bool done() const { return rest_.empty(); }
  Bytes rest() const { return rest_; }
  // What has been read since `rest()` was `earlier`.
  Bytes since(Bytes earlier) const { return earlier.substr(0, earlier.size() - rest_.size()); }

 private:
  Bytes rest_;
};

inline Bytes bytesOf(Memory memory) {
  return {memory.data(), memory.size()};
}

inline std::string joinPath(Bytes directory, Bytes name) {
  std::string path(directory);
  if (!path.empty()) path += '/';
  return path.append(name);
}

inline Bytes parentOf(Bytes path) {
  const size_t slash = path.rfind('/');
  return path.substr(0, slash == Bytes::npos ? 0 : slash);
}

inline Bytes nameOf(Bytes path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace varve
