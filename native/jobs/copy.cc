#include "jobs/copy.h"

#include <algorithm>

#include "format/chunker.h"

namespace varve {

namespace {

// Small enough to stay in the CPU cache between the read and the write.
constexpr int64_t kWindowBytes = int64_t{256} * 1024;
constexpr int64_t kMinRangeBytes = 64 * kWindowBytes;
constexpr int64_t kMaxRanges = 256;

// Returns where the last write ended, or zero if there was none.
int64_t writeSparsely(int to, Bytes bytes, int64_t offset) {
  int64_t written = 0;
  size_t start = 0;
  const auto flush = [&](size_t end) {
    if (end <= start) return;
    writeAt(to, bytes.substr(start, end - start), offset + static_cast<int64_t>(start));
    written = offset + static_cast<int64_t>(end);
  };
  for (size_t at = 0; at + kMinZeroRun <= bytes.size(); at += kMinZeroRun) {
    if (leadingZeros(bytes.substr(at, kMinZeroRun)) < kMinZeroRun) continue;
    flush(at);
    start = at + kMinZeroRun;
  }
  flush(bytes.size());
  return written;
}

int64_t copyRange(int from, int to, int64_t offset, int64_t end, const std::function<void()>& checkpoint) {
  thread_local std::vector<char> window(kWindowBytes);
  int64_t written = 0;
  while (offset < end) {
    checkpoint();
    if (end - offset > kWindowBytes) offset = std::min(end, nextData(from, offset));
    const size_t length = readAt(from, Memory(window).first(std::min(kWindowBytes, end - offset)), offset);
    if (length == 0) break;
    written = std::max(written, writeSparsely(to, {window.data(), length}, offset));
    offset += static_cast<int64_t>(length);
  }
  return written;
}

}  // namespace

void copyBytes(Threads& threads, int from, int to, int64_t size, const std::function<void()>& checkpoint) {
  if (size <= kMinRangeBytes) {
    if (copyRange(from, to, 0, size, checkpoint) < size) truncate(to, size);
    return;
  }
  truncate(to, size);
  const int64_t range = (size / kMaxRanges / kMinRangeBytes + 1) * kMinRangeBytes;
  threads.forEach(static_cast<size_t>((size - 1) / range + 1), [&](size_t index) {
    const int64_t start = static_cast<int64_t>(index) * range;
    copyRange(from, to, start, start + std::min(range, size - start), checkpoint);
  });
}

}  // namespace varve
