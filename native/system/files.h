// File access relative to open directories. No call follows a symlink, so a process cannot redirect a call by
// replacing a directory with a link. Failures are thrown as SystemError. The implementation is split between
// posix.cc, linux.cc and macos.cc.
#pragma once

#include <sys/stat.h>

#include <cerrno>
#include <compare>
#include <optional>
#include <utility>
#include <vector>

#include "format/bytes.h"

namespace varve {

struct SystemError : std::exception {
  SystemError(int code, const char* call) : code(code), call(call) {}
  const char* what() const noexcept override { return call; }
  // Whether the path no longer exists, or one of its components has changed type.
  bool isGone() const { return code == ENOENT || code == ENOTDIR || code == ELOOP; }

  int code;
  const char* call;
};

template <typename Result>
Result check(Result result, const char* call) {
  if (result < 0) throw SystemError(errno, call);
  return result;
}

// Repeats a call that a signal has interrupted.
template <typename Call>
auto uninterrupted(Call call) {
  for (;;) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int operator*() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }
  // Closes and checks for errors. Use it after writing, since a network filesystem may report a failed write only
  // here.
  void close();

 private:
  int number_ = -1;
};

struct Time {
  int64_t seconds = 0;
  uint32_t nanoseconds = 0;
  friend auto operator<=>(const Time&, const Time&) = default;
};

struct Identity {
  uint64_t device = 0;
  uint64_t inode = 0;
  friend auto operator<=>(const Identity&, const Identity&) = default;
};

struct Stat {
  uint32_t type = 0;  // S_IFREG and so on
  uint32_t mode = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint64_t size = 0;
  uint64_t blocks = 0;  // Of 512 bytes.
  uint64_t links = 0;
  Identity identity;
  Time mtime;
  Time ctime;
  uint32_t nodeMajor = 0;
  uint32_t nodeMinor = 0;
  std::optional<bool> isMount;  // Empty where the system does not say.
};

using Xattrs = std::vector<std::pair<std::string, std::string>>;

// An open file whose metadata can be read and set. `name` is set only if the descriptor came from `openInode`.
struct Inode {
  int descriptor;
  std::string name = {};
};

// Opens a file of any type for access to its metadata only.
Descriptor openInode(int directory, const std::string& name);
Stat statOf(const Inode& inode);
// Sorted by name.
Xattrs xattrsOf(const Inode& inode);
void setXattr(const Inode& inode, const std::string& name, Bytes value);
void removeXattr(const Inode& inode, const std::string& name);
// UINT32_MAX leaves that id as it is.
void setOwner(const Inode& inode, uint32_t uid, uint32_t gid);
void setMode(const Inode& inode, uint32_t mode);
void setMtime(const Inode& inode, Time mtime);

struct Listed {
  std::string name;
  bool isDirectory;  // False where only a stat can tell.
};

// Follows symlinks in every component of the path except the last.
Descriptor openRoot(const std::string& path);
// The path may have any number of components. An empty path opens `directory` again.
Descriptor openDirectory(int directory, Bytes path);
// In the filesystem's order. It stops soon after `limit` names.
std::vector<Listed> list(int directory, size_t limit = SIZE_MAX);
// Empty if there is no such name.
std::optional<Stat> statAt(int directory, const std::string& name);
std::string readLink(int directory, const std::string& name);
// Never waits for a FIFO's other end. `access` is O_RDONLY, O_WRONLY or O_RDWR.
Descriptor openFile(int directory, const std::string& name, int access);

// These calls fail with EEXIST if the new name exists.
Descriptor createFile(int directory, const std::string& name, uint32_t mode);
void createDirectory(int directory, const std::string& name, uint32_t mode);
void createSymlink(int directory, const std::string& name, const std::string& target);
void createNode(int directory, const std::string& name, uint32_t type, uint32_t nodeMajor, uint32_t nodeMinor);
void createLink(int directory, const std::string& name, int from, const std::string& existing);
void move(int directory, const std::string& name, int to, const std::string& newName);

// Creates a reflink of `source`. If the filesystem cannot, the new file is empty and `second` is false.
std::pair<Descriptor, bool> createClone(int directory, const std::string& name, uint32_t mode, int source);
// Like `createClone`, for a file that is already open.
bool cloneInto(int file, int source);
// Swaps two names in one step. False where the filesystem cannot.
bool exchange(int directory, const std::string& name, int other, const std::string& otherName);
void remove(int directory, const std::string& name, bool isDirectory);
// Reads the filesystem's clock from the stat of a new unnamed file.
std::optional<Stat> probeClock(int directory);

// Returns the number of bytes read, which is short only at the end of the file.
size_t readAt(int file, Memory into, int64_t offset);
void writeAt(int file, Bytes bytes, int64_t offset);
void truncate(int file, int64_t size);

constexpr int64_t kNowhere = INT64_MAX;
// The next offset at or after `offset` that may hold data, or kNowhere if only a hole remains.
int64_t nextData(int file, int64_t offset);
// The offset of the next hole, or kNowhere if unknown. The end of the file counts as a hole.
int64_t nextHole(int file, int64_t offset);

// Whether any process has a file open or mapped for writing. Only root and the file's owner can tell.
enum class Writers : uint8_t { None, Some, Unknown };

// Takes a kernel read lease if the file has no writers. An open for writing then blocks until the file is closed or
// `admitWriters` is called.
Writers lockOutWriters(int file);
void admitWriters(int file);
// Makes the next write through any memory map update the file's times. Normally only the first write to a page
// does.
void exposeMappedWrites(int file);
// Whether any process, including this one, has a byte-range lock on the file.
bool isLocked(int file);

// Makes everything on a filesystem durable.
void syncFileSystem(int directory);

#ifdef __APPLE__
// An id that changes with each reboot.
std::string bootId();
#endif

}  // namespace varve
