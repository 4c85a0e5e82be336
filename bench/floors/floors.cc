// The floors: the least that each job takes, on all cores and with none of varve. It is an addon for the sake of
// Node's SHA-256. Any failure ends the process.
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <node_api.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

extern "C" {
int SHA256_Init(void* context);
int SHA256_Update(void* context, const void* bytes, size_t length);
int SHA256_Final(void* hash, void* context);
}

namespace {

using Path = const std::string&;
using Hash = std::array<char, 32>;

constexpr size_t kFrameBytes = size_t{1} << 20;
constexpr int kLevel = 2;
// Neighbouring frames go to one thread, so that two seldom wait for one directory's lock.
constexpr size_t kFramesAtOnce = 4;

struct Entry {
  // Where its path is in `names`. Paths start with a slash and end in a zero. A symlink's target follows.
  size_t name;
  mode_t mode;
  size_t size;
  timespec mtime;

  bool isOnePiece() const { return S_ISREG(mode) && size <= kFrameBytes; }
};

struct Piece {
  size_t entry, offset, length;
  Hash hash;
};

struct Frame {
  size_t firstPiece, endPiece, pack, offset, length;
};

struct Index {
  std::vector<char> names;
  // Parents first.
  std::vector<Entry> entries;
  std::vector<Piece> pieces;
  std::vector<Frame> frames;

  std::string pathOf(const Entry& entry) const { return &names[entry.name]; }
};

template <typename Result>
Result check(Result result, Path path) {
  if (result < 0) err(1, "%s", path.c_str());
  return result;
}

void checkWhole(ssize_t count, size_t wanted, Path path) {
  if (static_cast<size_t>(check(count, path)) != wanted) errx(1, "%s is cut short.", path.c_str());
}

size_t checkZstd(size_t result) {
  if (ZSTD_isError(result) != 0) errx(1, "zstd: %s", ZSTD_getErrorName(result));
  return result;
}

Hash sha256(const char* bytes, size_t length) {
  std::array<uint64_t, 32> context;
  Hash hash;
  SHA256_Init(context.data());
  SHA256_Update(context.data(), bytes, length);
  SHA256_Final(hash.data(), context.data());
  return hash;
}

void onAllCores(const std::function<void(size_t)>& work) {
  cpu_set_t cores;
  check(sched_getaffinity(0, sizeof cores, &cores), "sched_getaffinity");
  std::vector<std::thread> others;
  for (int core = 1; core < CPU_COUNT(&cores); core++) others.emplace_back(work, core);
  work(0);
  for (auto& thread : others) thread.join();
}

// Calls `visit` for each name in a directory, and returns the directories among them.
template <typename Visit>
std::vector<std::string> list(Path tree, Path path, Visit visit) {
  std::vector<std::string> below;
  DIR* directory = opendir((tree + path).c_str());
  if (directory == nullptr) check(-1, tree + path);
  while (const dirent* child = readdir(directory)) {
    const std::string_view name = child->d_name;
    if (name == "." || name == "..") continue;
    struct stat stat;
    check(fstatat(dirfd(directory), child->d_name, &stat, AT_SYMLINK_NOFOLLOW), path);
    if (S_ISDIR(stat.st_mode)) below.push_back(path + '/' + child->d_name);
    visit(child->d_name, stat);
  }
  closedir(directory);
  return below;
}

// Without an index, it keeps nothing.
void walk(Path tree, Index* index) {
  std::vector<std::string> todo{""};
  size_t busy = 0;
  std::mutex mutex;
  std::condition_variable changed;
  onAllCores([&](size_t) {
    for (std::unique_lock lock(mutex);;) {
      changed.wait(lock, [&] { return !todo.empty() || busy == 0; });
      if (todo.empty()) return;
      const std::string path = std::move(todo.back());
      todo.pop_back();
      busy++;
      lock.unlock();
      std::string names;
      std::vector<Entry> entries;
      auto below = list(tree, path, [&](const char* name, const struct stat& stat) {
        if (index == nullptr) return;
        entries.push_back({names.size(), stat.st_mode, static_cast<size_t>(stat.st_size), stat.st_mtim});
        names.append(path).append("/").append(name).push_back('\0');
        if (!S_ISLNK(stat.st_mode)) return;
        std::string target(stat.st_size, '\0');
        const std::string link = tree + path + '/' + name;
        checkWhole(readlink(link.c_str(), target.data(), target.size()), target.size(), link);
        names.append(target).push_back('\0');
      });
      lock.lock();
      if (index != nullptr) {
        for (Entry& entry : entries) entry.name += index->names.size();
        index->entries.insert(index->entries.end(), entries.begin(), entries.end());
        index->names.insert(index->names.end(), names.begin(), names.end());
      }
      std::move(below.begin(), below.end(), std::back_inserter(todo));
      busy--;
      changed.notify_all();
    }
  });
}

void planFrames(Index& index) {
  size_t room = 0;
  for (size_t number = 0; number < index.entries.size(); number++) {
    const Entry& entry = index.entries[number];
    for (size_t at = 0; S_ISREG(entry.mode) && (at == 0 || at < entry.size); at += kFrameBytes) {
      const size_t length = std::min(kFrameBytes, entry.size - at);
      if (index.frames.empty() || length > room) {
        index.frames.push_back({index.pieces.size(), 0, 0, 0, 0});
        room = kFrameBytes;
      }
      index.pieces.push_back({number, at, length, {}});
      index.frames.back().endPiece = index.pieces.size();
      room -= length;
    }
  }
}

std::string packPath(Path store, size_t number) {
  return store + '/' + std::to_string(number) + ".pack";
}

void readFrom(Path path, char* into, size_t length, size_t offset) {
  const int file = check(open(path.c_str(), O_RDONLY | O_CLOEXEC), path);
  checkWhole(pread(file, into, length, static_cast<off_t>(offset)), length, path);
  close(file);
}

// Writes or reads an index, by `write` or `read`.
void transfer(Index& index, int file, auto call) {
  const auto table = [&](auto& rows) {
    size_t count = rows.size();
    checkWhole(call(file, &count, sizeof count), sizeof count, "the index");
    rows.resize(count);
    checkWhole(call(file, rows.data(), count * sizeof rows[0]), count * sizeof rows[0], "the index");
  };
  table(index.names);
  table(index.entries);
  table(index.pieces);
  table(index.frames);
}

int create(Path path) {
  return check(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), path);
}

void syncAndClose(int file, Path path) {
  check(fsync(file), path);
  close(file);
}

void save(Path tree, Path store) {
  Index index;
  walk(tree, &index);
  planFrames(index);
  std::atomic<size_t> next = 0;
  onAllCores([&](size_t core) {
    std::vector<char> plain(kFrameBytes), packed(ZSTD_compressBound(kFrameBytes));
    ZSTD_CCtx* zstd = ZSTD_createCCtx();
    const int pack = create(packPath(store, core));
    size_t written = 0;
    for (size_t number = next++; number < index.frames.size(); number = next++) {
      Frame& frame = index.frames[number];
      char* end = plain.data();
      for (size_t at = frame.firstPiece; at < frame.endPiece; at++) {
        Piece& piece = index.pieces[at];
        readFrom(tree + index.pathOf(index.entries[piece.entry]), end, piece.length, piece.offset);
        piece.hash = sha256(end, piece.length);
        end += piece.length;
      }
      frame.pack = core;
      frame.offset = written;
      frame.length = checkZstd(
          ZSTD_compressCCtx(zstd, packed.data(), packed.size(), plain.data(), end - plain.data(), kLevel));
      checkWhole(write(pack, packed.data(), frame.length), frame.length, store);
      written += frame.length;
      // The disk works beside the next frames, and leaves little to the sync.
      if (written >> 23 != frame.offset >> 23) sync_file_range(pack, 0, 0, SYNC_FILE_RANGE_WRITE);
    }
    syncAndClose(pack, store);
    ZSTD_freeCCtx(zstd);
  });
  const int file = create(store + "/index");
  transfer(index, file, write);
  syncAndClose(file, store);
  syncAndClose(check(open(store.c_str(), O_RDONLY | O_CLOEXEC), store), store);
}

std::array<timespec, 2> timesOf(const Entry& entry) {
  return {{{0, UTIME_OMIT}, entry.mtime}};
}

void restorePiece(Path path, const Entry& entry, const Piece& piece, const char* bytes) {
  if (sha256(bytes, piece.length) != piece.hash) errx(1, "%s has another hash.", path.c_str());
  // A file of several pieces stays writable until all are there.
  const mode_t mode = entry.isOnePiece() ? entry.mode & 07777 : 0600;
  const int file = check(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, mode), path);
  checkWhole(pwrite(file, bytes, piece.length, static_cast<off_t>(piece.offset)), piece.length, path);
  if (entry.isOnePiece()) check(futimens(file, timesOf(entry).data()), path);
  close(file);
}

void restore(Path store, Path tree) {
  Index index;
  transfer(index, check(open((store + "/index").c_str(), O_RDONLY | O_CLOEXEC), store), read);
  umask(0);
  check(mkdir(tree.c_str(), 0755), tree);

  size_t made = 0;
  const auto makeUpTo = [&](size_t end) {
    for (; made < end; made++) {
      const Entry& entry = index.entries[made];
      if (S_ISREG(entry.mode)) continue;
      const std::string name = index.pathOf(entry), path = tree + name;
      check(S_ISLNK(entry.mode) ? symlink(&index.names[entry.name + name.size() + 1], path.c_str())
                                : mkdir(path.c_str(), (entry.mode & 0777) | 0700),
            path);
    }
  };
  size_t next = 0;
  std::mutex mutex;
  onAllCores([&](size_t) {
    std::vector<char> plain(kFrameBytes), packed(ZSTD_compressBound(kFrameBytes));
    ZSTD_DCtx* zstd = ZSTD_createDCtx();
    for (std::unique_lock lock(mutex); next < index.frames.size(); lock.lock()) {
      const size_t first = next, end = next = std::min(next + kFramesAtOnce, index.frames.size());
      // Each directory comes just before it is needed, while the other threads are busy with files.
      makeUpTo(index.pieces[index.frames[end - 1].endPiece - 1].entry);
      lock.unlock();
      for (size_t number = first; number < end; number++) {
        const Frame& frame = index.frames[number];
        readFrom(packPath(store, frame.pack), packed.data(), frame.length, frame.offset);
        checkZstd(ZSTD_decompressDCtx(zstd, plain.data(), plain.size(), packed.data(), frame.length));
        const char* bytes = plain.data();
        for (size_t at = frame.firstPiece; at < frame.endPiece; bytes += index.pieces[at++].length) {
          const Entry& entry = index.entries[index.pieces[at].entry];
          restorePiece(tree + index.pathOf(entry), entry, index.pieces[at], bytes);
        }
      }
    }
    ZSTD_freeDCtx(zstd);
  });
  makeUpTo(index.entries.size());

  for (auto entry = index.entries.rbegin(); entry != index.entries.rend(); ++entry) {
    if (entry->isOnePiece()) continue;
    const std::string path = tree + index.pathOf(*entry);
    // mkdir has set all but the rare modes.
    const bool hasMode = S_ISLNK(entry->mode) || (S_ISDIR(entry->mode) && (entry->mode & 07700) == 0700);
    if (!hasMode) check(chmod(path.c_str(), entry->mode & 07777), path);
    check(utimensat(AT_FDCWD, path.c_str(), timesOf(*entry).data(), AT_SYMLINK_NOFOLLOW), path);
  }
}

// Takes a floor's name, and its one or two paths.
napi_value run(napi_env env, napi_callback_info info) {
  std::array<napi_value, 3> values{};
  size_t count = values.size();
  napi_get_cb_info(env, info, &count, values.data(), nullptr, nullptr);
  std::array<std::array<char, PATH_MAX>, 3> texts{};
  for (size_t at = 0; at < std::min(count, values.size()); at++)
    napi_get_value_string_utf8(env, values[at], texts[at].data(), PATH_MAX, nullptr);
  const std::string name = texts[0].data(), first = texts[1].data(), second = texts[2].data();
  if (name == "walk") walk(first, nullptr);
  if (name == "save") save(first, second);
  if (name == "restore") restore(first, second);
  return nullptr;
}

}  // namespace

NAPI_MODULE_INIT() {
  napi_create_function(env, "run", NAPI_AUTO_LENGTH, run, nullptr, &exports);
  return exports;
}
