/** A whole file in a git binary patch: deflated, and written in base 85. */
import { pipeline, Readable } from "node:stream";
import { createDeflate } from "node:zlib";

const DIGITS = Buffer.from("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~");
/** A line starts with the letter for its number of bytes. */
const LENGTHS = Buffer.from(" ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");
const LINE_BYTES = 52;
const LINE_LENGTH = 67;

function encodeLines(bytes: Buffer): Buffer {
  const padded = Buffer.concat([bytes], 4 * Math.ceil(bytes.length / 4));
  const text = Buffer.alloc(LINE_LENGTH * Math.ceil(bytes.length / LINE_BYTES));
  let at = 0;
  for (let start = 0; start < bytes.length; start += LINE_BYTES) {
    const length = Math.min(LINE_BYTES, bytes.length - start);
    text[at++] = LENGTHS[length] as number;
    for (let group = start; group < start + length; group += 4, at += 5) {
      let value = padded.readUInt32BE(group);
      for (let digit = 4; digit >= 0; digit--, value = Math.floor(value / 85))
        text[at + digit] = DIGITS[value % 85] as number;
    }
    text[at++] = 0x0a;
  }
  return text.subarray(0, at);
}

export async function* literal(size: number, blocks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  yield Buffer.from(`literal ${size}\n`);
  // Level 1 is what git uses. A failure in the pipeline also destroys `deflate`, so the loop below throws it.
  const deflate = createDeflate({ level: 1, chunkSize: 64 * 1024 });
  const source = Readable.from(blocks, { objectMode: false });
  const ended = new Promise((resolve) => source.once("close", resolve));
  let rest = Buffer.alloc(0);
  try {
    for await (const block of pipeline(source, deflate, () => {})) {
      const bytes = Buffer.concat([rest, block]);
      const whole = bytes.length - (bytes.length % LINE_BYTES);
      rest = bytes.subarray(whole);
      if (whole > 0) yield encodeLines(bytes.subarray(0, whole));
    }
  } finally {
    // No read may outlast the caller's hold on the data.
    source.destroy();
    await ended;
  }
  yield Buffer.concat([encodeLines(rest), Buffer.from("\n")]);
}
