#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace varve {

// A thread pool of fixed size, which may be zero.
class Threads {
 public:
  explicit Threads(size_t count);
  ~Threads() { stop(); }

  size_t count() const { return count_; }
  // The task must not throw.
  void submit(std::function<void()> task);
  // Runs `work` on this thread, and on up to `width - 1` other threads that become free before this one finishes.
  // Waits for all of them, and throws the first error.
  void together(size_t width, const std::function<void()>& work);
  // Visits each number below `count` once. After an error, no more are begun.
  void forEach(size_t count, const std::function<void(size_t)>& visit);
  // Waits for the tasks that have begun, and drops the others.
  void stop();

 private:
  void serve();

  size_t count_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  bool isStopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace varve
