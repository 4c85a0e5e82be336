/** The two system calls that Node lacks. */
import { constants } from "node:os";
import koffi from "koffi";

const [SEEK_DATA, SEEK_HOLE] = [3, 4];

const libc = koffi.load(null);
const mount = libc.func("int mount(str source, str target, str type, ulong flags, str data)");
const lseek = libc.func("int64 lseek(int fd, int64 offset, int whence)");

export function mountOverlay(point, { lower, upper, work }) {
  const options = `lowerdir=${lower},upperdir=${upper},workdir=${work}`;
  if (mount("floor", point, "overlay", 0, options) !== 0)
    throw new Error(`mount failed with errno ${koffi.errno()}.`);
}

/** The `[start, end]` of each part of a file that is not a hole. */
export function* dataRanges(fd) {
  for (let end = 0; ; ) {
    const start = lseek(fd, end, SEEK_DATA);
    if (start < 0 && koffi.errno() === constants.errno.ENXIO) return;
    if (start < 0) throw new Error(`lseek failed with errno ${koffi.errno()}.`);
    end = lseek(fd, start, SEEK_HOLE);
    yield [start, end];
  }
}
