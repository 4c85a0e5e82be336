// Bindings for single file operations, for work that is too rare or too specialized for a batch job.
#include <sys/file.h>

#include <array>
#include <cstring>
#include <limits>

#include "binding/binding.h"
#include "jobs/copy.h"

namespace varve {

bool fillStat(Memory into, const std::optional<Stat>& stat) {
  if (!stat) return false;
  const auto numbers = [](auto... each) { return std::array{static_cast<double>(each)...}; };
  const auto fields =
      numbers(stat->type >> 12, stat->mode, stat->uid, stat->gid, stat->size, stat->links, stat->identity.device,
              stat->identity.inode >> 32, stat->identity.inode & UINT32_MAX, stat->mtime.seconds,
              stat->mtime.nanoseconds, stat->ctime.seconds, stat->ctime.nanoseconds, stat->nodeMajor,
              stat->nodeMinor, stat->isMount ? static_cast<int>(*stat->isMount) : -1, stat->blocks);
  if (into.size() < sizeof fields) throw Malformed("there is no room for a stat");
  std::memcpy(into.data(), fields.data(), sizeof fields);
  return true;
}

namespace {

using Text = const std::string&;

double orInfinity(int64_t offset) {
  return offset == kNowhere ? std::numeric_limits<double>::infinity() : static_cast<double>(offset);
}

// Runs on libuv's threads, because a sync may take seconds and must not delay the addon's jobs.
class SyncWorker : public Napi::AsyncWorker {
 public:
  SyncWorker(Napi::Env env, int directory) : AsyncWorker(env), done(env), directory_(directory) {}

  Napi::Promise::Deferred done;

 private:
  void Execute() override {
    try {
      syncFileSystem(directory_);
    } catch (const SystemError&) {
      error_ = std::current_exception();
    }
  }
  void OnOK() override { error_ ? done.Reject(errorFor(Env(), error_)) : done.Resolve(Env().Undefined()); }

  int directory_;
  std::exception_ptr error_;
};

void addInodeCalls(Exports& exports) {
  exports.add("openInode", openInode);
  exports.add(
      "close", +[](int file) { Descriptor(file).close(); });
  exports.add(
      "stat", +[](int file, Text name, Memory into) {
        fillStat(into, statOf({file, name}));
      });
  exports.add(
      "xattrs", +[](int file, Text name) {
        std::vector<std::array<std::string, 2>> pairs;
        for (auto& [key, value] : xattrsOf({file, name})) pairs.push_back({std::move(key), std::move(value)});
        return pairs;
      });
  exports.add(
      "setXattr", +[](int file, Text name, Text key, Text value) {
        setXattr({file, name}, key, value);
      });
  exports.add(
      "removeXattr", +[](int file, Text name, Text key) {
        removeXattr({file, name}, key);
      });
  exports.add(
      "chown", +[](int file, Text name, uint32_t uid, uint32_t gid) {
        setOwner({file, name}, uid, gid);
      });
  exports.add(
      "chmod", +[](int file, Text name, uint32_t mode) {
        setMode({file, name}, mode);
      });
  exports.add(
      "setMtime", +[](int file, Text name, int64_t seconds, uint32_t nanoseconds) {
        setMtime({file, name}, {seconds, nanoseconds});
      });
}

void addDirectoryCalls(Exports& exports) {
  exports.add("openRoot", openRoot);
  exports.add(
      "openDirectory", +[](int directory, Text path) { return openDirectory(directory, path); });
  // One string is several times cheaper than an array of them.
  exports.add(
      "list", +[](int directory, size_t limit) {
        std::string names;
        for (const auto& [name, isDirectory] : list(directory, limit))
          names += (isDirectory ? "d" : "-") + name + "/";
        return names;
      });
  exports.add(
      "statAt", +[](int directory, Text name, Memory into) { return fillStat(into, statAt(directory, name)); });
  exports.add(
      "probeClock", +[](int directory, Memory into) { return fillStat(into, probeClock(directory)); });
  exports.add("readLink", readLink);
  exports.add("openFile", openFile);
  exports.add("createFile", createFile);
  exports.add("createDirectory", createDirectory);
  exports.add("createSymlink", createSymlink);
  exports.add("createNode", createNode);
  exports.add("createLink", createLink);
  exports.add("move", varve::move);
  exports.add("exchange", varve::exchange);
  exports.add("remove", varve::remove);
  exports.add(
      "syncFileSystem", +[](Napi::Value directory) {
        // The worker deletes itself when it is done.
        auto* worker = new SyncWorker(directory.Env(), fromValue<int>(directory));
        worker->Queue();
        return worker->done.Promise();
      });
}

}  // namespace

void addFileCalls(Exports& exports) {
  addInodeCalls(exports);
  addDirectoryCalls(exports);
  exports.add(
      "nextData", +[](int file, int64_t offset) { return orInfinity(nextData(file, offset)); });
  exports.add("clone", cloneInto);
  exports.add(
      "copy", +[](int file, int source, int64_t size) {
        Threads none(0);
        copyBytes(none, source, file, size, [] {});
      });
  exports.add("lockOutWriters", lockOutWriters);
  exports.add("admitWriters", admitWriters);
  exports.add("exposeMappedWrites", exposeMappedWrites);
  exports.add("isLocked", isLocked);
  exports.add(
      "tryLock", +[](int file, bool isShared) {
        if (flock(file, (isShared ? LOCK_SH : LOCK_EX) | LOCK_NB) == 0) return true;
        if (errno != EWOULDBLOCK) throw SystemError(errno, "flock");
        return false;
      });
  exports.add(
      "unlock", +[](int file) { flock(file, LOCK_UN); });
#ifdef __APPLE__
  exports.add("bootId", bootId);
#endif
}

}  // namespace varve
