// Copies the bytes of one file to another.
#pragma once

#include <functional>

#include "system/files.h"
#include "system/threads.h"

namespace varve {

// On XFS, a clone of any size takes as long as copying 4 KiB, or half as long as copying 16 KiB. A clone also waits
// for its source to reach the disk, so copying is faster for a small file that has just been written.
constexpr uint64_t kMinCloneBytes = uint64_t{16} * 1024;

// Copies the first `size` bytes into an empty file, and leaves holes for blocks of zeros. `checkpoint` is called
// periodically, on any of the threads, and throws to cancel.
void copyBytes(Threads& threads, int from, int to, int64_t size, const std::function<void()>& checkpoint);

}  // namespace varve
