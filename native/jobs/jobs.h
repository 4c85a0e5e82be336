// The batch jobs that TypeScript submits. Each reads a request and returns an answer, both in the encoding of
// format/bytes.h. src/platform/native-jobs.ts lists the TypeScript module for each job. The caller owns the
// descriptors in a request, and keeps them open until the answer arrives.
#pragma once

#include <chrono>
#include <set>

#include "format/bytes.h"
#include "system/files.h"
#include "system/threads.h"

namespace varve {

struct Job {
  Threads& threads;
  Reader request;
  // Buffers that the caller owns. Each job documents how it uses them.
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
std::string writeManyLeaves(Job& job);
std::string listMany(Job& job);

inline int readDescriptor(Reader& reader) {
  return static_cast<int>(reader.uint(INT32_MAX));
}

inline Time readTime(Reader& reader) {
  return {reader.sint(), reader.uint32()};
}

inline std::set<std::string> readPaths(Reader& reader) {
  std::set<std::string> paths;
  for (uint64_t left = reader.uint(); left > 0; left--) paths.emplace(reader.sized());
  return paths;
}

inline Writer& writeError(Writer& writer, const SystemError& error) {
  return writer.uint(static_cast<uint64_t>(error.code)).sized(error.call);
}

// The time limit of a job whose work is unbounded. Such a job stops at the deadline, and reports the remaining
// work.
class Deadline {
 public:
  explicit Deadline(std::chrono::milliseconds length) : end_(Clock::now() + length) {}
  explicit Deadline(Reader& reader) : Deadline(std::chrono::milliseconds(reader.uint32())) {}
  bool hasPassed() const { return Clock::now() >= end_; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point end_;
};

}  // namespace varve
