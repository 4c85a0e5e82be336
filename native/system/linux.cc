#ifdef __linux__

#include "system/linux.h"

#include <dirent.h>
#include <linux/limits.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "system/posix.h"

namespace varve {

// musl and older glibc versions lack these declarations, so they are defined here and the calls are made by number.
namespace {

constexpr long kOpenat2 = 437;
constexpr uint64_t kResolveNoSymlinks = 4;
constexpr uint64_t kResolveBeneath = 8;
constexpr unsigned kRenameNoReplace = 1;
constexpr unsigned kRenameExchange = 2;
constexpr unsigned kCloneRequest = 0x40049409;
constexpr unsigned kStatxBasicStats = 0x7ff;
constexpr int kStatxDontSync = 0x4000;
constexpr uint64_t kStatxMountRoot = 0x2000;

struct StatxTime {
  int64_t seconds;
  uint32_t nanoseconds;
  int32_t reserved;
};

struct Statx {
  uint32_t mask, blockSize;
  uint64_t attributes;
  uint32_t links, uid, gid;
  uint16_t mode, reserved;
  uint64_t inode, size, blocks, attributesMask;
  StatxTime atime, btime, ctime, mtime;
  uint32_t nodeMajor, nodeMinor, deviceMajor, deviceMinor;
  std::array<uint64_t, 14> more;
};
static_assert(sizeof(Statx) == 256);

// On failure, returns nullopt and sets errno.
std::optional<Stat> tryStat(int directory, const char* name, int flags) {
  Statx raw{};
  if (uninterrupted([&] { return syscall(SYS_statx, directory, name, flags, kStatxBasicStats, &raw); }) < 0)
    return {};
  const bool reportsMountRoot = (raw.attributesMask & kStatxMountRoot) != 0;
  return Stat{
      .type = raw.mode & uint32_t{S_IFMT},
      .mode = raw.mode & 07777U,
      .uid = raw.uid,
      .gid = raw.gid,
      .size = raw.size,
      .blocks = raw.blocks,
      .links = raw.links,
      .identity = {uint64_t{raw.deviceMajor} << 20 | raw.deviceMinor, raw.inode},
      .mtime = {raw.mtime.seconds, raw.mtime.nanoseconds},
      .ctime = {raw.ctime.seconds, raw.ctime.nanoseconds},
      .nodeMajor = raw.nodeMajor,
      .nodeMinor = raw.nodeMinor,
      .isMount = reportsMountRoot ? std::optional((raw.attributes & kStatxMountRoot) != 0) : std::nullopt,
  };
}

// `openInode` returns an O_PATH descriptor, which most calls refuse. They accept its /proc link, which resolves to
// the same inode.
std::string linkTo(const Inode& inode) {
  return "/proc/self/fd/" + std::to_string(inode.descriptor);
}

long rename(int directory, const std::string& name, int to, const std::string& newName, unsigned flags) {
  return syscall(SYS_renameat2, directory, name.c_str(), to, newName.c_str(), flags);
}

// NFS and SMB refuse a lease unless the server has granted one, whether or not there are writers.
bool isRemote(int file) {
  struct statfs system {};
  if (fstatfs(file, &system) < 0) return false;
  const auto type = static_cast<uint32_t>(system.f_type);
  return type == 0x6969 || type == 0xff534d42 || type == 0xfe534d42;
}

}  // namespace

Descriptor openInode(int directory, const std::string& name) {
  return Descriptor(check(posix::openName(directory, name, O_PATH), "open"));
}

Stat statOf(const Inode& inode) {
  if (const auto stat = tryStat(inode.descriptor, "", AT_EMPTY_PATH)) return *stat;
  throw SystemError(errno, "statx");
}

std::optional<Stat> statAt(int directory, const std::string& name) {
  auto stat = tryStat(directory, name.c_str(), AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT);
  if (!stat && errno != ENOENT) throw SystemError(errno, "statx");
  return stat;
}

std::optional<Stat> statTarget(const std::string& link) {
  return tryStat(AT_FDCWD, link.c_str(), kStatxDontSync);
}

Xattrs xattrsOf(const Inode& inode) {
  const auto listNames = [&](char* into, size_t size) -> ssize_t {
    if (inode.name.empty()) return flistxattr(inode.descriptor, into, size);
    const ssize_t length = listxattr(linkTo(inode).c_str(), into, size);
    return length < 0 && errno == ENOENT ? 0 : length;
  };
  const auto getValue = [&](const char* name, char* into, size_t size) {
    return inode.name.empty() ? fgetxattr(inode.descriptor, name, into, size)
                              : getxattr(linkTo(inode).c_str(), name, into, size);
  };
  return posix::readXattrs(listNames, getValue, ENODATA);
}

void setXattr(const Inode& inode, const std::string& name, Bytes value) {
  check(inode.name.empty() ? fsetxattr(inode.descriptor, name.c_str(), value.data(), value.size(), 0)
                           : setxattr(linkTo(inode).c_str(), name.c_str(), value.data(), value.size(), 0),
        "setxattr");
}

void removeXattr(const Inode& inode, const std::string& name) {
  check(inode.name.empty() ? fremovexattr(inode.descriptor, name.c_str())
                           : removexattr(linkTo(inode).c_str(), name.c_str()),
        "removexattr");
}

void setOwner(const Inode& inode, uint32_t uid, uint32_t gid) {
  check(inode.name.empty() ? fchown(inode.descriptor, uid, gid)
                           : fchownat(inode.descriptor, "", uid, gid, AT_EMPTY_PATH),
        "chown");
}

void setMode(const Inode& inode, uint32_t mode) {
  check(inode.name.empty() ? fchmod(inode.descriptor, mode) : chmod(linkTo(inode).c_str(), mode), "chmod");
}

void setMtime(const Inode& inode, Time mtime) {
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {mtime.seconds, mtime.nanoseconds}}};
  if (inode.name.empty()) {
    check(futimens(inode.descriptor, times.data()), "futimens");
  } else if (utimensat(inode.descriptor, "", times.data(), AT_EMPTY_PATH) < 0) {
    check(utimensat(AT_FDCWD, linkTo(inode).c_str(), times.data(), 0), "utimensat");
  }
}

Descriptor openDirectory(int directory, Bytes path) {
  Descriptor above;
  while (path.size() >= PATH_MAX) {
    const size_t cut = path.rfind('/', PATH_MAX - 1);
    if (cut == Bytes::npos) throw SystemError(ENAMETOOLONG, "open");
    above = openDirectory(above ? *above : directory, path.substr(0, cut));
    path.remove_prefix(cut + 1);
  }
  if (above) directory = *above;
  if (path.find('/') != Bytes::npos) {
    const std::array<uint64_t, 3> how{posix::kDirectoryFlags, 0, kResolveNoSymlinks | kResolveBeneath};
    const long opened = syscall(kOpenat2, directory, std::string(path).c_str(), how.data(), sizeof how);
    if (opened >= 0) return Descriptor(static_cast<int>(opened));
  }
  // The fallback for kernels before 5.6. It also gives the same error as opening a single name would.
  return posix::openNameByName(directory, path);
}

std::vector<Listed> list(int directory, size_t limit) {
  constexpr size_t kLengthAt = 16;
  constexpr size_t kTypeAt = 18;
  constexpr size_t kNameAt = 19;
  std::array<char, 32768> records;
  std::vector<Listed> listing;
  check(lseek(directory, 0, SEEK_SET), "lseek");
  while (listing.size() <= limit) {
    const auto read = [&] { return syscall(SYS_getdents64, directory, records.data(), records.size()); };
    const auto filled = static_cast<size_t>(check(uninterrupted(read), "getdents"));
    if (filled == 0) break;
    uint16_t length = 0;
    for (size_t at = 0; at < filled; at += length) {
      std::memcpy(&length, &records[at + kLengthAt], sizeof length);
      const Bytes name(&records[at + kNameAt]);
      if (name != "." && name != "..") listing.push_back({std::string(name), records[at + kTypeAt] == DT_DIR});
    }
  }
  return listing;
}

Descriptor openFile(int directory, const std::string& name, int access) {
  const int flags = access | O_NONBLOCK | O_NOCTTY;
  // Only a file's owner and root may use O_NOATIME.
  const int opened = posix::openName(directory, name, flags | O_NOATIME);
  return Descriptor(check(opened < 0 && errno == EPERM ? posix::openName(directory, name, flags) : opened, "open"));
}

void createNode(int directory, const std::string& name, uint32_t type, uint32_t nodeMajor, uint32_t nodeMinor) {
  if (nodeMajor >= 1U << 12 || nodeMinor >= 1U << 20) throw SystemError(EINVAL, "mknod");
  check(syscall(SYS_mknodat, directory, name.c_str(), type | 0600, makedev(nodeMajor, nodeMinor)), "mknod");
}

void move(int directory, const std::string& name, int to, const std::string& newName) {
  if (rename(directory, name, to, newName, kRenameNoReplace) == 0) return;
  if (errno != EINVAL) throw SystemError(errno, "rename");
  posix::moveUnlessTaken(directory, name, to, newName);
}

bool exchange(int directory, const std::string& name, int other, const std::string& otherName) {
  if (rename(directory, name, other, otherName, kRenameExchange) == 0) return true;
  // An overlay may give EXDEV for a directory of a lower layer.
  if (errno == EINVAL || errno == EXDEV) return false;
  throw SystemError(errno, "rename");
}

bool cloneInto(int file, int source) {
  return ioctl(file, kCloneRequest, source) == 0;
}

std::pair<Descriptor, bool> createClone(int directory, const std::string& name, uint32_t mode, int source) {
  Descriptor file = createFile(directory, name, mode);
  const bool isClone = cloneInto(*file, source);
  return {std::move(file), isClone};
}

std::optional<Stat> probeClock(int directory) {
  const Descriptor probe(posix::openName(directory, ".", O_TMPFILE | O_WRONLY | O_EXCL, 0600));
  if (!probe) return std::nullopt;
  // Since Linux 6.13, a change right after a stat gets a time finer than the timer's tick.
  statOf({*probe});
  setMtime({*probe}, {});
  return statOf({*probe});
}

Writers lockOutWriters(int file) {
  // The kernel sends a signal when a writer breaks the lease. The default SIGIO would kill the host; SIGURG is
  // ignored.
  if (fcntl(file, F_SETSIG, SIGURG) < 0) return Writers::Unknown;
  if (fcntl(file, F_SETLEASE, F_RDLCK) == 0) return Writers::None;
  return errno == EAGAIN && !isRemote(file) ? Writers::Some : Writers::Unknown;
}

void admitWriters(int file) {
  fcntl(file, F_SETLEASE, F_UNLCK);
}

void exposeMappedWrites(int file) {
  // Writeback write-protects the mapped pages again.
  sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
}

bool isLocked(int file) {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void syncFileSystem(int directory) {
  check(syncfs(directory), "syncfs");
}

}  // namespace varve

#endif
