#include "system/threads.h"

#include <algorithm>
#include <exception>
#include <memory>
#include <utility>

namespace varve {

namespace {

// The threads that share one piece of work.
class Team {
 public:
  explicit Team(const std::function<void()>& work) : work_(&work) {}

  // Does nothing once the team has been closed, because the work function may no longer exist.
  void join() {
    std::unique_lock lock(mutex_);
    if (isClosed_) return;
    members_++;
    lock.unlock();
    std::exception_ptr error;
    try {
      (*work_)();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (!error_) error_ = error;
    error = nullptr;
    if (--members_ == 0) emptied_.notify_all();
  }

  void close() {
    std::unique_lock lock(mutex_);
    isClosed_ = true;
    emptied_.wait(lock, [&] { return members_ == 0; });
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  const std::function<void()>* work_;
  std::mutex mutex_;
  std::condition_variable emptied_;
  size_t members_ = 0;
  bool isClosed_ = false;
  std::exception_ptr error_;
};

}  // namespace

Threads::Threads(size_t count) : count_(count) {
  try {
    while (threads_.size() < count) threads_.emplace_back([this] { serve(); });
  } catch (...) {
    stop();
    throw;
  }
}

void Threads::serve() {
  for (;;) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return isStopping_ || !queue_.empty(); });
    if (isStopping_) return;
    const auto task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task();
  }
}

void Threads::submit(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(task));
  }
  changed_.notify_one();
}

void Threads::together(size_t width, const std::function<void()>& work) {
  const auto team = std::make_shared<Team>(work);
  for (size_t member = 1; member < std::min(width, count_); member++) submit([team] { team->join(); });
  team->join();
  team->close();
}

void Threads::forEach(size_t count, const std::function<void(size_t)>& visit) {
  std::atomic<size_t> next = 0;
  together(count, [&] {
    try {
      for (size_t index = next++; index < count; index = next++) visit(index);
    } catch (...) {
      next = count;
      throw;
    }
  });
}

void Threads::stop() {
  {
    const std::lock_guard lock(mutex_);
    isStopping_ = true;
  }
  changed_.notify_all();
  for (auto& thread : threads_) thread.join();
  threads_.clear();
  queue_.clear();
}

}  // namespace varve
