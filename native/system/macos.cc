#ifdef __APPLE__

#include <dirent.h>
#include <sys/attr.h>
#include <sys/clonefile.h>
#include <sys/param.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <memory>

#include "system/posix.h"

#if __has_include(<sys/xattr.h>)
#include <sys/xattr.h>
#else
// The headers that come with zig leave these out.
extern "C" {
ssize_t flistxattr(int file, char* names, size_t size, int options);
ssize_t fgetxattr(int file, const char* name, void* value, size_t size, uint32_t position, int options);
int fsetxattr(int file, const char* name, const void* value, size_t size, uint32_t position, int options);
int fremovexattr(int file, const char* name, int options);
}
#endif

namespace varve {

// macOS cannot open a symlink, a device or an unreadable file for its metadata alone. So `openInode` returns a
// descriptor of the parent directory, and each call uses the name in that directory.
namespace {

// F_OFD_GETLK, which older SDKs keep private.
constexpr int kGetOpenFileLock = 92;

Stat convert(const struct stat& raw) {
  return {
      .type = raw.st_mode & uint32_t{S_IFMT},
      .mode = raw.st_mode & 07777U,
      .uid = raw.st_uid,
      .gid = raw.st_gid,
      .size = static_cast<uint64_t>(raw.st_size),
      .blocks = static_cast<uint64_t>(raw.st_blocks),
      .links = raw.st_nlink,
      .identity = {static_cast<uint32_t>(raw.st_dev), raw.st_ino},
      .mtime = {raw.st_mtimespec.tv_sec, static_cast<uint32_t>(raw.st_mtimespec.tv_nsec)},
      .ctime = {raw.st_ctimespec.tv_sec, static_cast<uint32_t>(raw.st_ctimespec.tv_nsec)},
      .nodeMajor = static_cast<uint32_t>(major(raw.st_rdev)),
      .nodeMinor = static_cast<uint32_t>(minor(raw.st_rdev)),
      .isMount = std::nullopt,
  };
}

// The calls for xattrs have no form that takes a directory. A symlink is opened as itself.
Descriptor openForXattrs(const Inode& inode) {
  const uint32_t type = statOf(inode).type;
  // Opening a FIFO or a device would disturb it.
  if (type != S_IFLNK && type != S_IFDIR && type != S_IFREG) return {};
  const int flags = O_EVTONLY | O_SYMLINK | O_NONBLOCK | O_CLOEXEC;
  return Descriptor(check(openat(inode.descriptor, inode.name.c_str(), flags), "open"));
}

// Closing any descriptor of a file drops the process's locks on it, so an open file is not opened a second time.
template <typename Work>
auto withXattrs(const Inode& inode, Work work) {
  if (inode.name.empty()) return work(inode.descriptor);
  const Descriptor opened = openForXattrs(inode);
  return work(*opened);
}

// A clone inherits its source's flags. An immutable or append-only clone could not be finished, moved or removed.
bool isProtected(int file) {
  struct stat raw {};
  check(fstat(file, &raw), "stat");
  return (raw.st_flags & (UF_IMMUTABLE | UF_APPEND | SF_IMMUTABLE | SF_APPEND)) != 0;
}

}  // namespace

Descriptor openInode(int directory, const std::string& name) {
  if (!statAt(directory, name)) throw SystemError(ENOENT, "open");
  return Descriptor(check(fcntl(directory, F_DUPFD_CLOEXEC, 0), "dup"));
}

Stat statOf(const Inode& inode) {
  struct stat raw {};
  check(inode.name.empty() ? fstat(inode.descriptor, &raw)
                           : fstatat(inode.descriptor, inode.name.c_str(), &raw, AT_SYMLINK_NOFOLLOW),
        "stat");
  return convert(raw);
}

std::optional<Stat> statAt(int directory, const std::string& name) {
  struct stat raw {};
  if (fstatat(directory, name.c_str(), &raw, AT_SYMLINK_NOFOLLOW) == 0) return convert(raw);
  if (errno == ENOENT) return std::nullopt;
  throw SystemError(errno, "stat");
}

Xattrs xattrsOf(const Inode& inode) {
  return withXattrs(inode, [](int file) {
    const auto listNames = [&](char* into, size_t size) { return flistxattr(file, into, size, 0); };
    const auto getValue = [&](const char* name, char* into, size_t size) {
      return fgetxattr(file, name, into, size, 0, 0);
    };
    return file < 0 ? Xattrs{} : posix::readXattrs(listNames, getValue, ENOATTR);
  });
}

void setXattr(const Inode& inode, const std::string& name, Bytes value) {
  withXattrs(inode, [&](int file) {
    if (file < 0) throw SystemError(ENOTSUP, "setxattr");
    check(fsetxattr(file, name.c_str(), value.data(), value.size(), 0, 0), "setxattr");
  });
}

void removeXattr(const Inode& inode, const std::string& name) {
  withXattrs(inode, [&](int file) {
    if (file < 0) throw SystemError(ENOTSUP, "removexattr");
    check(fremovexattr(file, name.c_str(), 0), "removexattr");
  });
}

void setOwner(const Inode& inode, uint32_t uid, uint32_t gid) {
  check(inode.name.empty() ? fchown(inode.descriptor, uid, gid)
                           : fchownat(inode.descriptor, inode.name.c_str(), uid, gid, AT_SYMLINK_NOFOLLOW),
        "chown");
}

void setMode(const Inode& inode, uint32_t mode) {
  const auto bits = static_cast<mode_t>(mode);
  check(inode.name.empty() ? fchmod(inode.descriptor, bits)
                           : fchmodat(inode.descriptor, inode.name.c_str(), bits, AT_SYMLINK_NOFOLLOW),
        "chmod");
}

void setMtime(const Inode& inode, Time mtime) {
  const std::array<timespec, 2> times{{{0, UTIME_OMIT}, {mtime.seconds, mtime.nanoseconds}}};
  check(inode.name.empty() ? futimens(inode.descriptor, times.data())
                           : utimensat(inode.descriptor, inode.name.c_str(), times.data(), AT_SYMLINK_NOFOLLOW),
        "utimensat");
}

Descriptor openDirectory(int directory, Bytes path) {
  return posix::openNameByName(directory, path);
}

std::vector<Listed> list(int directory, size_t limit) {
  Descriptor own = openDirectory(directory, "");
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(*own), closedir);
  if (!stream) throw SystemError(errno, "opendir");
  own.release();
  std::vector<Listed> listing;
  while (listing.size() <= limit) {
    errno = 0;
    const dirent* record = readdir(stream.get());
    if (record == nullptr && errno != 0) throw SystemError(errno, "readdir");
    if (record == nullptr) break;
    const Bytes name(record->d_name);
    if (name != "." && name != "..") listing.push_back({std::string(name), record->d_type == DT_DIR});
  }
  return listing;
}

Descriptor openFile(int directory, const std::string& name, int access) {
  const int opened = posix::openName(directory, name, access | O_NONBLOCK | O_NOCTTY);
  // The name is a socket. Callers expect Linux's error code for that case.
  if (opened < 0 && errno == EOPNOTSUPP) throw SystemError(ENXIO, "open");
  return Descriptor(check(opened, "open"));
}

void createNode(int directory, const std::string& name, uint32_t type, uint32_t nodeMajor, uint32_t nodeMinor) {
  if (nodeMajor >= 1U << 8 || nodeMinor >= 1U << 24) throw SystemError(EINVAL, "mknod");
  if (type == S_IFIFO) {
    check(mkfifoat(directory, name.c_str(), 0600), "mkfifo");
  } else {
    const auto device = static_cast<dev_t>(nodeMajor << 24 | nodeMinor);
    check(mknodat(directory, name.c_str(), static_cast<mode_t>(type | 0600), device), "mknod");
  }
}

void move(int directory, const std::string& name, int to, const std::string& newName) {
  if (renameatx_np(directory, name.c_str(), to, newName.c_str(), RENAME_EXCL) == 0) return;
  if (errno != ENOTSUP) throw SystemError(errno, "rename");
  posix::moveUnlessTaken(directory, name, to, newName);
}

bool exchange(int directory, const std::string& name, int other, const std::string& otherName) {
  // Some filesystems treat RENAME_SWAP as a plain rename, which would lose one of the two files.
  const auto canSwap = [&] {
    attrlist wanted{};
    wanted.bitmapcount = ATTR_BIT_MAP_COUNT;
    wanted.volattr = ATTR_VOL_INFO | ATTR_VOL_CAPABILITIES;
    struct __attribute__((packed)) {
      uint32_t length;
      vol_capabilities_attr_t volume;
    } found{};
    if (fgetattrlist(directory, &wanted, &found, sizeof found, 0) < 0) return false;
    const uint32_t known = found.volume.valid[VOL_CAPABILITIES_INTERFACES];
    return (known & found.volume.capabilities[VOL_CAPABILITIES_INTERFACES] & VOL_CAP_INT_RENAME_SWAP) != 0;
  };
  if (!canSwap()) return false;
  if (renameatx_np(directory, name.c_str(), other, otherName.c_str(), RENAME_SWAP) == 0) return true;
  if (errno == ENOTSUP) return false;
  throw SystemError(errno, "rename");
}

bool cloneInto(int /*file*/, int /*source*/) {
  return false;
}

std::pair<Descriptor, bool> createClone(int directory, const std::string& name, uint32_t mode, int source) {
  if (isProtected(source) || fclonefileat(source, directory, name.c_str(), CLONE_NOOWNERCOPY) < 0) {
    return {createFile(directory, name, mode), false};
  }
  // A clone inherits its source's mode and xattrs, so reset it to match a new file. System xattrs cannot be
  // removed.
  setMode({directory, name}, 0600);
  Descriptor file = openFile(directory, name, O_WRONLY);
  for (const auto& xattr : xattrsOf({*file})) fremovexattr(*file, xattr.first.c_str(), 0);
  setMode({*file}, mode);
  return {std::move(file), true};
}

// APFS has been seen to report holes where a file has data, which would be saved as zeros. So every byte is read.
int64_t nextData(int /*file*/, int64_t offset) {
  return offset;
}

int64_t nextHole(int /*file*/, int64_t /*offset*/) {
  return kNowhere;
}

std::optional<Stat> probeClock(int /*directory*/) {
  return std::nullopt;
}

Writers lockOutWriters(int /*file*/) {
  return Writers::Unknown;
}

void admitWriters(int /*file*/) {}

void exposeMappedWrites(int /*file*/) {}

bool isLocked(int file) {
  struct flock lock {};
  lock.l_type = F_WRLCK;
  return fcntl(file, kGetOpenFileLock, &lock) == 0 && lock.l_type != F_UNLCK;
}

void syncFileSystem(int directory) {
  const int code = fsync_volume_np(directory, SYNC_VOLUME_FULLSYNC | SYNC_VOLUME_WAIT);
  if (code != 0) throw SystemError(code, "fsync_volume_np");
}

std::string bootId() {
  std::array<char, 64> id{};
  size_t size = id.size() - 1;
  check(sysctlbyname("kern.bootsessionuuid", id.data(), &size, nullptr, 0), "sysctl");
  return id.data();
}

}  // namespace varve

#endif
