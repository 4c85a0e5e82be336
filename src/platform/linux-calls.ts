/** The system calls behind `linux-files.ts`. */
import { cFunction } from "./libc.js";

export const O_CLOEXEC = 0o2000000;
export const AT_FDCWD = -100;
export const AT_SYMLINK_NOFOLLOW = 0x100;

/** Calls that musl or an older glibc does not wrap go by number. */
export const SYS =
  process.arch === "arm64"
    ? { getdents64: 61, statx: 291, renameat2: 276, mknodat: 33, openat2: 437 }
    : { getdents64: 217, statx: 332, renameat2: 316, mknodat: 259, openat2: 437 };

export const getdents = cFunction("long syscall(long, long, void *, long)");
export const statx = cFunction("long syscall(long, long, void *, long, long, void *)");
export const renameat2 = cFunction("long syscall(long, long, void *, long, void *, long)");
export const mknodat = cFunction("long syscall(long, long, void *, long, long)");
export const openat2 = cFunction("long syscall(long, long, void *, void *, long)");
export const openat = cFunction("int openat(int, void *, int, int)");
export const close = cFunction("int close(int)");
export const mkdirat = cFunction("int mkdirat(int, void *, int)");
export const symlinkat = cFunction("int symlinkat(void *, int, void *)");
export const linkat = cFunction("int linkat(int, void *, int, void *, int)");
export const unlinkat = cFunction("int unlinkat(int, void *, int)");
export const readlinkat = cFunction("long readlinkat(int, void *, void *, long)");
export const lseek = cFunction("long lseek(int, long, int)");
export const ioctl = cFunction("int ioctl(int, unsigned long, long)");
export const futimens = cFunction("int futimens(int, void *)");
export const utimensat = cFunction("int utimensat(int, void *, void *, int)");
export const fchownat = cFunction("int fchownat(int, void *, unsigned int, unsigned int, int)");
export const chmod = cFunction("int chmod(void *, int)");
export const flistxattr = cFunction("long flistxattr(int, void *, long)");
export const fgetxattr = cFunction("long fgetxattr(int, void *, void *, long)");
export const fsetxattr = cFunction("int fsetxattr(int, void *, void *, long, int)");
export const fremovexattr = cFunction("int fremovexattr(int, void *)");
export const listxattr = cFunction("long listxattr(void *, void *, long)");
export const getxattr = cFunction("long getxattr(void *, void *, void *, long)");
export const setxattr = cFunction("int setxattr(void *, void *, void *, long, int)");
export const removexattr = cFunction("int removexattr(void *, void *)");
export const fcntl = cFunction("int fcntl(int, int, long)");
export const fcntlLock = cFunction("int fcntl(int, int, void *)");
export const syncFileRange = cFunction("int sync_file_range(int, long, long, int)");
export const fstatfs = cFunction("int fstatfs(int, void *)");
