#include "system/posix.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>

namespace varve {

namespace posix {

int openName(int directory, const std::string& name, int flags, uint32_t mode) {
  return uninterrupted([&] { return openat(directory, name.c_str(), flags | O_NOFOLLOW | O_CLOEXEC, mode); });
}

Descriptor openNameByName(int directory, Bytes path) {
  Descriptor current;
  for (Bytes rest = path.empty() ? "." : path; !rest.empty();) {
    const std::string name(rest.substr(0, rest.find('/')));
    current = Descriptor(check(openName(current ? *current : directory, name, kDirectoryFlags), "open"));
    rest.remove_prefix(std::min(rest.size(), name.size() + 1));
  }
  return current;
}

void moveUnlessTaken(int directory, const std::string& name, int to, const std::string& newName) {
  if (statAt(to, newName)) throw SystemError(EEXIST, "rename");
  check(renameat(directory, name.c_str(), to, newName.c_str()), "rename");
}

namespace {

// Asks for the size first, which saves the kernel an allocation for each of the many files that have no xattrs.
std::optional<std::string> readSized(const std::function<ssize_t(char*, size_t)>& read) {
  for (;;) {
    const ssize_t size = read(nullptr, 0);
    if (size < 0) return std::nullopt;
    std::string bytes(size, '\0');
    const ssize_t length = size == 0 ? 0 : read(bytes.data(), bytes.size());
    if (length >= 0) return bytes.substr(0, length);
    if (errno != ERANGE) return std::nullopt;
  }
}

}  // namespace

Xattrs readXattrs(const std::function<ssize_t(char*, size_t)>& listNames,
                  const std::function<ssize_t(const char*, char*, size_t)>& getValue, int vanished) {
  const auto names = readSized(listNames);
  if (!names && errno == ENOTSUP) return {};
  if (!names) throw SystemError(errno, "listxattr");
  Xattrs xattrs;
  for (size_t at = 0; at < names->size();) {
    std::string name(names->c_str() + at);
    at += name.size() + 1;
    auto value = readSized([&](char* into, size_t size) { return getValue(name.c_str(), into, size); });
    if (!value && errno != vanished) throw SystemError(errno, "getxattr");
    if (value) xattrs.emplace_back(std::move(name), std::move(*value));
  }
  std::sort(xattrs.begin(), xattrs.end());
  return xattrs;
}

}  // namespace posix

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

void Descriptor::close() {
  if (::close(release()) < 0 && errno != EINTR) throw SystemError(errno, "close");
}

Descriptor openRoot(const std::string& path) {
  return Descriptor(check(posix::openName(AT_FDCWD, path, posix::kDirectoryFlags), "open"));
}

std::string readLink(int directory, const std::string& name) {
  // Some filesystems hold longer targets than a path may be.
  std::array<char, size_t{16} * PATH_MAX> target;
  const ssize_t length = check(readlinkat(directory, name.c_str(), target.data(), target.size()), "readlink");
  return {target.data(), static_cast<size_t>(length)};
}

Descriptor createFile(int directory, const std::string& name, uint32_t mode) {
  return Descriptor(check(posix::openName(directory, name, O_WRONLY | O_CREAT | O_EXCL, mode), "open"));
}

void createDirectory(int directory, const std::string& name, uint32_t mode) {
  check(mkdirat(directory, name.c_str(), mode), "mkdir");
}

void createSymlink(int directory, const std::string& name, const std::string& target) {
  check(symlinkat(target.c_str(), directory, name.c_str()), "symlink");
}

void createLink(int directory, const std::string& name, int from, const std::string& existing) {
  check(linkat(from, existing.c_str(), directory, name.c_str(), 0), "link");
}

void remove(int directory, const std::string& name, bool isDirectory) {
  check(unlinkat(directory, name.c_str(), isDirectory ? AT_REMOVEDIR : 0), "unlink");
}

size_t readAt(int file, Memory into, int64_t offset) {
  Memory rest = into;
  while (!rest.empty()) {
    const ssize_t count =
        check(uninterrupted([&] { return pread(file, rest.data(), rest.size(), offset); }), "read");
    if (count == 0) break;
    rest = rest.subspan(count);
    offset += count;
  }
  return into.size() - rest.size();
}

void writeAt(int file, Bytes bytes, int64_t offset) {
  while (!bytes.empty()) {
    const auto write = [&] { return pwrite(file, bytes.data(), bytes.size(), offset); };
    const ssize_t count = check(uninterrupted(write), "write");
    bytes.remove_prefix(count);
    offset += count;
  }
}

void truncate(int file, int64_t size) {
  check(uninterrupted([&] { return ftruncate(file, size); }), "ftruncate");
}

#ifndef __APPLE__
int64_t nextData(int file, int64_t offset) {
  const off_t next = lseek(file, offset, SEEK_DATA);
  if (next >= 0) return next;
  return errno == ENXIO ? kNowhere : offset;
}

int64_t nextHole(int file, int64_t offset) {
  const off_t next = lseek(file, offset, SEEK_HOLE);
  return next >= 0 ? next : kNowhere;
}
#endif

}  // namespace varve
