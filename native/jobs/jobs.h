// The batches that TypeScript hands over. Each reads a request and returns an answer, both in the encoding of
// format/bytes.h. src/platform/native-jobs.ts names the modules that write and read each. Descriptors in a request
// stay the caller's, who keeps them open until the answer has come.
#pragma once

#include <chrono>

#include "format/bytes.h"
#include "system/files.h"
#include "system/threads.h"

namespace varve {

struct Job {
  Threads& threads;
  Reader request;
  // Lent by the caller. Each job says what it uses them for.
  Memory first;
  Memory second;
};

std::string readFiles(Job& job);
std::string readSegment(Job& job);
std::string cutBytes(Job& job);
std::string packChunks(Job& job);
std::string materialize(Job& job);
std::string erase(Job& job);
std::string updateIndex(Job& job);

inline int readDescriptor(Reader& reader) {
  return static_cast<int>(reader.uint(INT32_MAX));
}

inline Time readTime(Reader& reader) {
  return {reader.sint(), reader.uint32()};
}

inline Writer& writeError(Writer& writer, const SystemError& error) {
  return writer.uint(static_cast<uint64_t>(error.code)).sized(error.call);
}

// A job that has no natural end stops after so many milliseconds, and says what is left.
class Deadline {
 public:
  explicit Deadline(Reader& reader) : end_(Clock::now() + std::chrono::milliseconds(reader.uint32())) {}
  bool hasPassed() const { return Clock::now() >= end_; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point end_;
};

}  // namespace varve
