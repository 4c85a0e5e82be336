// A SQLite extension that makes a full disk an ordinary error. It changes only the connection that loads it.
//
// SQLite keeps the index of its write-ahead log in a shared mapping of the "-shm" file. On a copy-on-write
// filesystem such as btrfs, a write to a clean page of that mapping needs a new block, and the kernel sends SIGBUS
// if there is none. MADV_POPULATE_WRITE takes the same page fault but returns an error. So it is called wherever
// SQLite may go on to write the index: after it maps a region, takes an exclusive lock, or writes or syncs a file.
#include <sqlite3ext.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vector>

namespace varve {

namespace {

// See https://sqlite.org/walformat.html.
constexpr int kFirstReadLock = 3;
constexpr size_t kFirstReadMarkAt = 104;
constexpr uint32_t kUnusedReadMark = 0xffffffff;
constexpr sqlite3_int64 kFrameHeaderBytes = 24;
constexpr sqlite3_int64 kFramesPerRegion = 4096;
constexpr sqlite3_int64 kFramesInFirstRegion = 4062;
constexpr int kMinPageBytes = 512;

bool makeWritable([[maybe_unused]] std::span<char> region) {
#ifdef __linux__
  // Linux 5.14 has this advice. Older kernels answer EINVAL, and get no protection.
  constexpr int kPopulateWrite = 23;
  const auto populate = [&] {
    return madvise(region.data(), region.size(), kPopulateWrite) == 0 || errno != EFAULT;
  };
  // To find room for one page, btrfs may write back the pages before it, which a second pass then finds clean.
  for (int pass = 0; pass < 2 && !region.empty(); pass++) {
    if (!populate()) return false;
  }
  return true;
#else
  return true;
#endif
}

// What a database and its log share.
struct WalIndex {
  sqlite3* connection = nullptr;
  decltype(sqlite3_api_routines::file_control) fileControl = nullptr;
  std::vector<std::span<char>> regions;

  int prepare(size_t region) const {
    return region >= regions.size() || makeWritable(regions[region]) ? SQLITE_OK : SQLITE_FULL;
  }

  int prepareAll() const {
    for (const auto region : regions) {
      if (!makeWritable(region)) return SQLITE_FULL;
    }
    return SQLITE_OK;
  }

  bool hasReadMark() const {
    uint32_t mark = 0;
    std::memcpy(&mark, &regions[0][kFirstReadMarkAt], sizeof mark);
    return mark != kUnusedReadMark;
  }
};

// The methods of one file. They replace SQLite's own until the file is closed.
struct Guard : sqlite3_io_methods {
  const sqlite3_io_methods* original;
  std::shared_ptr<WalIndex> index;
  bool isLog;
};

const Guard& guardOf(sqlite3_file* file) {
  return *static_cast<const Guard*>(file->pMethods);
}

void installGuard(sqlite3_file* file, std::shared_ptr<WalIndex> index, bool isLog);

// SQLite reports a disk quota, and a sync that finds no space, as I/O errors.
int explained(int status) {
  return (status & 0xff) == SQLITE_IOERR && (errno == EDQUOT || errno == ENOSPC) ? SQLITE_FULL : status;
}

int guardedClose(sqlite3_file* file) {
  const std::unique_ptr<const Guard> guard(&guardOf(file));
  file->pMethods = guard->original;
  return guard->original->xClose(file);
}

int guardedWrite(sqlite3_file* file, const void* bytes, int length, sqlite3_int64 offset) {
  const Guard& guard = guardOf(file);
  const int status = explained(guard.original->xWrite(file, bytes, length, offset));
  if (status != SQLITE_OK || !guard.isLog || length < kMinPageBytes) return status;
  const sqlite3_int64 frame = offset / (length + kFrameHeaderBytes);
  return guard.index->prepare(
      static_cast<size_t>((frame + kFramesPerRegion - kFramesInFirstRegion) / kFramesPerRegion));
}

int guardedSync(sqlite3_file* file, int flags) {
  const Guard& guard = guardOf(file);
  const int status = explained(guard.original->xSync(file, flags));
  return status == SQLITE_OK ? guard.index->prepareAll() : status;
}

// The last connection to close locks the database, and then checkpoints without the locks of the index.
int guardedLock(sqlite3_file* file, int level) {
  const Guard& guard = guardOf(file);
  if (level == SQLITE_LOCK_EXCLUSIVE && guard.index->prepareAll() != SQLITE_OK) return SQLITE_FULL;
  return guard.original->xLock(file, level);
}

int guardedMap(sqlite3_file* file, int number, int length, int extends, void volatile** address) noexcept {
  const Guard& guard = guardOf(file);
  WalIndex& index = *guard.index;
  const int status = guard.original->xShmMap(file, number, length, extends, address);
  if (status != SQLITE_OK || *address == nullptr) return status;
  // The log is open by now.
  sqlite3_file* log = nullptr;
  index.fileControl(index.connection, "main", SQLITE_FCNTL_JOURNAL_POINTER, static_cast<void*>(&log));
  installGuard(log, guard.index, true);

  const auto region = static_cast<size_t>(number);
  if (index.regions.size() <= region) index.regions.resize(region + 1);
  index.regions[region] = {static_cast<char*>(const_cast<void*>(*address)), static_cast<size_t>(length)};
  if (index.prepare(region) == SQLITE_OK) return SQLITE_OK;
  *address = nullptr;
  return SQLITE_FULL;
}

int guardedIndexLock(sqlite3_file* file, int first, int count, int flags) {
  const Guard& guard = guardOf(file);
  const int status = guard.original->xShmLock(file, first, count, flags);
  if (status != SQLITE_OK || flags != (SQLITE_SHM_LOCK | SQLITE_SHM_EXCLUSIVE)) return status;
  if (guard.index->prepareAll() == SQLITE_OK) return SQLITE_OK;
  guard.original->xShmLock(file, first, count, SQLITE_SHM_UNLOCK | SQLITE_SHM_EXCLUSIVE);
  // A reader that finds the read locks busy shares an older mark instead of writing its own, so it can still read.
  return first >= kFirstReadLock && guard.index->hasReadMark() ? SQLITE_BUSY : SQLITE_FULL;
}

int guardedUnmap(sqlite3_file* file, int deletes) {
  const Guard& guard = guardOf(file);
  guard.index->regions.clear();
  return guard.original->xShmUnmap(file, deletes);
}

void installGuard(sqlite3_file* file, std::shared_ptr<WalIndex> index, bool isLog) {
  // A database in memory has no file.
  if (file == nullptr || file->pMethods == nullptr || file->pMethods->xClose == guardedClose) return;
  auto guard = std::make_unique<Guard>(Guard{*file->pMethods, file->pMethods, std::move(index), isLog});
  guard->xClose = guardedClose;
  guard->xWrite = guardedWrite;
  guard->xSync = guardedSync;
  if (!isLog) {
    guard->xShmMap = guardedMap;
    guard->xShmLock = guardedIndexLock;
    guard->xLock = guardedLock;
    guard->xShmUnmap = guardedUnmap;
  }
  file->pMethods = guard.release();
}

}  // namespace

// Load it before the connection's first read.
extern "C" __attribute__((visibility("default"))) int varveGuardCatalog(sqlite3* connection, char** /*error*/,
                                                                        const sqlite3_api_routines* api) noexcept {
  sqlite3_file* file = nullptr;
  const int status = api->file_control(connection, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  if (status != SQLITE_OK) return status;
  installGuard(file, std::make_shared<WalIndex>(WalIndex{connection, api->file_control, {}}), false);
  return SQLITE_OK_LOAD_PERMANENTLY;
}

}  // namespace varve
