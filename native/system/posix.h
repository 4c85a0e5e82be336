// What linux.cc and macos.cc share.
#pragma once

#include <fcntl.h>

#include <functional>

#include "system/files.h"

namespace varve::posix {

constexpr int kDirectoryFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

// As openat(2), but it follows no symlink.
int openName(int directory, const std::string& name, int flags, uint32_t mode = 0);
Descriptor openNameByName(int directory, Bytes path);
// For a filesystem whose rename takes no flags, as some network and FUSE filesystems' does not.
void moveUnlessTaken(int directory, const std::string& name, int to, const std::string& newName);

// The calls are as listxattr(2) and getxattr(2). `vanished` is the latter's error for a name that has just gone.
Xattrs readXattrs(const std::function<ssize_t(char*, size_t)>& listNames,
                  const std::function<ssize_t(const char*, char*, size_t)>& getValue, int vanished);

}  // namespace varve::posix
