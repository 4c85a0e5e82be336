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
// The fallback for filesystems whose rename takes no flags, such as some network and FUSE filesystems.
void moveUnlessTaken(int directory, const std::string& name, int to, const std::string& newName);

// The callbacks behave like listxattr(2) and getxattr(2). `vanished` is the errno for an xattr that was just
// removed.
Xattrs readXattrs(const std::function<ssize_t(char*, size_t)>& listNames,
                  const std::function<ssize_t(const char*, char*, size_t)>& getValue, int vanished);

}  // namespace varve::posix
