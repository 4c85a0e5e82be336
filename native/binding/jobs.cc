// Runs jobs on the addon's threads, and settles their promises on the JavaScript thread.
#include "jobs/jobs.h"

#include "binding/binding.h"
#include "jobs/scan.h"
#include "jobs/watch.h"

namespace varve {

namespace {

using Work = std::function<std::string(Job&)>;

class Pool;

struct Task {
  std::shared_ptr<Pool> pool;
  Napi::Promise::Deferred done;
  // Keeps the three buffers below from being garbage-collected.
  Napi::ObjectReference buffers;
  Memory request, first, second;
  std::string answer = {};
  std::exception_ptr error = nullptr;
};

class Pool {
 public:
  Pool(Napi::Env env, size_t count) : env_(env), threads_(count), channel_(Channel::New(env, "varve", 0, 1)) {
    channel_.Unref(env);
    // Cleanup hooks run in reverse order, so the threads end before Node.js frees the channel or their memory.
    napi_add_env_cleanup_hook(env, onCleanup, this);
  }
  Pool(const Pool&) = delete;
  ~Pool() { close(); }

  // `work` is not part of the task, so that its captures are freed even if the task's promise is never settled.
  void start(std::unique_ptr<Task> task, Work work) {
    if (isClosed_) throw std::logic_error("the threads have been stopped");
    // Only a running job keeps the process alive.
    if (running_++ == 0) channel_.Ref(env_);
    if (threads_.count() == 0) {
      run(*task, work);
      return settle(env_, {}, nullptr, task.release());
    }
    threads_.submit([this, task = task.release(), work = std::move(work)] {
      run(*task, work);
      channel_.BlockingCall(task);
    });
  }

  // Must not be called while a job is running.
  void close() {
    if (std::exchange(isClosed_, true)) return;
    threads_.stop();
    napi_remove_env_cleanup_hook(env_, onCleanup, this);
    channel_.Release();
  }

 private:
  static void onCleanup(void* self) {
    auto* pool = static_cast<Pool*>(self);
    pool->isClosed_ = true;
    pool->threads_.stop();
  }

  void run(Task& task, const Work& work) {
    try {
      Job job{threads_, Reader(bytesOf(task.request)), task.first, task.second};
      task.answer = work(job);
    } catch (...) {
      task.error = std::current_exception();
    }
  }

  static void settle(Napi::Env env, Napi::Function /*unused*/, std::nullptr_t* /*unused*/, Task* finished) {
    // During environment teardown, a task can be neither settled nor freed.
    if (env == nullptr || finished->pool->isClosed_) return;
    const std::unique_ptr<Task> task(finished);
    if (--task->pool->running_ == 0) task->pool->channel_.Unref(env);
    if (task->error) return task->done.Reject(errorFor(env, task->error));
    task->done.Resolve(Napi::Buffer<char>::Copy(env, task->answer.data(), task->answer.size()));
  }

  using Channel = Napi::TypedThreadSafeFunction<std::nullptr_t, Task, settle>;

  Napi::Env env_;
  Threads threads_;
  Channel channel_;
  size_t running_ = 0;
  bool isClosed_ = false;
};

Napi::Promise submit(const std::shared_ptr<Pool>& pool, Work work, Napi::Value memories) {
  const auto buffers = memories.As<Napi::Object>();
  const auto memory = [&](uint32_t index) {
    return buffers.Has(index) ? memoryFrom(buffers.Get(index)) : Memory();
  };
  const Napi::Promise::Deferred done(buffers.Env());
  pool->start(std::make_unique<Task>(Task{pool, done, Napi::Persistent(buffers), memory(0), memory(1), memory(2)}),
              std::move(work));
  return done.Promise();
}

template <std::string (*Function)(Job&)>
Napi::Promise submitJob(const std::shared_ptr<Pool>& pool, Napi::Value memories) {
  return submit(pool, Function, memories);
}

// What a series of jobs shares. It is an optional, so that it can be freed without waiting for the garbage
// collector.
template <typename State>
using Shared = std::shared_ptr<std::optional<State>>;

template <typename State>
Shared<State> openShared(Memory settings) {
  return std::make_shared<std::optional<State>>(std::in_place, Reader(bytesOf(settings)));
}

template <typename State>
Napi::Promise submitTo(const std::shared_ptr<Pool>& pool, Napi::Value memories, const Shared<State>& state) {
  return submit(
      pool, [state](Job& job) { return state->value().run(job); }, memories);
}

std::string findRecord(const Shared<Scan>& scan, const std::string& path) {
  return std::string(scan->has_value() ? (*scan)->recordOf(path) : Bytes());
}

}  // namespace

void addJobCalls(Exports& exports) {
  exports.add(
      "startThreads",
      +[](Napi::Value count) { return std::make_shared<Pool>(count.Env(), fromValue<size_t>(count)); });
  exports.add(
      "stopThreads", +[](const std::shared_ptr<Pool>& pool) { pool->close(); });
  exports.add("readFiles", submitJob<readFiles>);
  exports.add("readSegment", submitJob<readSegment>);
  exports.add("cutBytes", submitJob<cutBytes>);
  exports.add("packChunks", submitJob<packChunks>);
  exports.add("materialize", submitJob<materialize>);
  exports.add("erase", submitJob<varve::erase>);
  exports.add("updateIndex", submitJob<updateIndex>);
  exports.add("writeManyLeaves", submitJob<writeManyLeaves>);
  exports.add("listMany", submitJob<listMany>);
  exports.add("openScan", openShared<Scan>);
  exports.add("scan", submitTo<Scan>);
  exports.add("findRecord", findRecord);
  exports.add(
      "closeScan", +[](const Shared<Scan>& scan) { scan->reset(); });
#ifdef __linux__
  exports.add("openWatch", openShared<Watch>);
  exports.add("watch", submitTo<Watch>);
  // A job, since the kernel takes a while to remove many watches.
  exports.add(
      "closeWatch", +[](const std::shared_ptr<Pool>& pool, Napi::Value memories, const Shared<Watch>& watch) {
        return submit(
            pool,
            [watch](Job& /*unused*/) {
              watch->reset();
              return std::string();
            },
            memories);
      });
#endif
}

}  // namespace varve
