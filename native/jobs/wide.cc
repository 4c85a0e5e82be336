// Calls that are usually made at once, as jobs for a directory so wide that they would block the host's thread.
#include "format/pages.h"
#include "jobs/jobs.h"

namespace varve {

// The request is encoded entries, and `first` receives the leaves. The answer has the four numbers of each leaf.
std::string writeManyLeaves(Job& job) {
  Writer answer;
  for (const Leaf& leaf : writeLeaves(job.first, job.request.rest()))
    answer.uint(leaf.length).uint(leaf.entries).uint(leaf.files).uint(leaf.bytes);
  return answer.take();
}

// The answer has each name, and whether it is known to be a directory.
std::string listMany(Job& job) {
  Writer answer;
  for (const auto& [name, isDirectory] : list(readDescriptor(job.request))) answer.sized(name).flag(isDirectory);
  return answer.take();
}

}  // namespace varve
