/** The numbers of the zip format that the reader and the writer share. */

export const SIGNATURES = {
  local: 0x04034b50,
  descriptor: 0x08074b50,
  central: 0x02014b50,
  end64: 0x06064b50,
  locator64: 0x07064b50,
  end: 0x06054b50,
};

/** The fixed parts of a member's two headers. */
export const LOCAL_BYTES = 30;
export const CENTRAL_BYTES = 46;

export const METHODS = { stored: 0, deflate: 8, bzip2: 12 };
export const FLAGS = { descriptor: 0x8, utf8: 0x800 };
export const SYSTEMS = { dos: 0, unix: 3 };
export const DOS_ATTRIBUTES = { readOnly: 0x1, directory: 0x10 };
export const TYPE_BITS = { file: 0o100000, directory: 0o040000, symlink: 0o120000 };

/** The ids of extra fields. */
export const EXTRAS = { zip64: 0x1, ntfs: 0xa, time: 0x5455, oldUnix: 0x5855, unicodePath: 0x7075, owner: 0x7875 };

/** In a field of 16 or 32 bits, these say that the value is in a zip64 record. */
export const MAX_16 = 0xffff;
export const MAX_32 = 0xffffffff;
