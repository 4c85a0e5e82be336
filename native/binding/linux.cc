// Bindings for overlay mounts and for suspending processes.
#ifdef __linux__

#include "system/linux.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "binding/binding.h"

namespace varve {

namespace {

using Text = const std::string&;

constexpr long kOpenTree = 428;
constexpr long kMoveMount = 429;
constexpr unsigned kOpenTreeClone = 1;
constexpr unsigned kMoveMountFromEmptyPath = 4;
constexpr long kPtraceDetach = 17;
constexpr long kPtraceGetSignal = 0x4202;
constexpr long kPtraceSeize = 0x4206;
constexpr long kPtraceInterrupt = 0x4207;
constexpr int kPtraceEventStop = 128;

void addMountCalls(Exports& exports) {
  exports.add(
      "mount", +[](Text source, Text point, Text type, uint32_t flags, Text options) {
        check(mount(source.c_str(), point.c_str(), type.c_str(), flags, options.c_str()), "mount");
      });
  exports.add(
      "unmount", +[](Text point, int flags) { check(umount2(point.c_str(), flags), "umount"); });
  exports.add(
      "cloneMount", +[](Text point) {
        const unsigned flags = kOpenTreeClone | O_CLOEXEC | AT_SYMLINK_NOFOLLOW;
        return check(syscall(kOpenTree, AT_FDCWD, point.c_str(), flags), "open_tree");
      });
  exports.add(
      "moveMount", +[](int root, Text point) {
        check(syscall(kMoveMount, root, "", AT_FDCWD, point.c_str(), kMoveMountFromEmptyPath), "move_mount");
      });
  exports.add(
      "mountFlags", +[](int directory, Text path) {
        struct statfs system {};
        check(path.empty() ? fstatfs(directory, &system) : statfs(path.c_str(), &system), "statfs");
        return system.f_flags;
      });
}

void addProcessCalls(Exports& exports) {
  exports.add(
      "statTarget", +[](Text link, Memory into) { return fillStat(into, statTarget(link)); });
  exports.add(
      "dieWithParent", +[] { check(prctl(PR_SET_PDEATHSIG, SIGKILL), "prctl"); });
  exports.add(
      "seize", +[](long thread) {
        check(syscall(SYS_ptrace, kPtraceSeize, thread, 0L, 0L), "ptrace");
        syscall(SYS_ptrace, kPtraceInterrupt, thread, 0L, 0L);
      });
  exports.add(
      "stopSignal", +[](long thread) {
        siginfo_t info{};
        if (syscall(SYS_ptrace, kPtraceGetSignal, thread, 0L, &info) < 0) return -1;
        return info.si_code >> 8 == kPtraceEventStop ? 0 : info.si_signo;
      });
  exports.add(
      "detach",
      +[](long thread, long signal) { return syscall(SYS_ptrace, kPtraceDetach, thread, 0L, signal) == 0; });
  exports.add(
      "reap", +[](int thread) { return waitpid(thread, nullptr, WNOHANG | __WALL) != 0; });
}

}  // namespace

void addLinuxCalls(Exports& exports) {
  addMountCalls(exports);
  addProcessCalls(exports);
}

}  // namespace varve

#endif
