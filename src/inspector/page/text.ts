/** Formats file content and entry fields as text. */
import { escaped } from "../../display/text.js";
import type { EntryType } from "../../index.js";
import { toByteString } from "../../layers/encoding/bytes.js";
import { fromText, toText } from "../../layers/encoding/paths.js";

const SNIFFED_BYTES = 8000;

export function joined(blocks: readonly Uint8Array[]): Uint8Array<ArrayBuffer> {
  const all = new Uint8Array(blocks.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const block of blocks) {
    all.set(block, at);
    at += block.length;
  }
  return all;
}

export type Encoding = "UTF-8" | "UTF-16";

export function encodingOf(bytes: Uint8Array): Encoding {
  return bytes[0] === 0xff && bytes[1] === 0xfe ? "UTF-16" : "UTF-8";
}

/** The number of bytes from which `textOf` made this text. */
export function byteLengthOf(text: string, encoding: Encoding): number {
  return encoding === "UTF-16" ? 2 * text.length : fromText(text).length;
}

/**
 * Returns undefined for binary data. An invalid byte becomes a lone surrogate, so that different bytes give
 * different text.
 */
export function textOf(bytes: Uint8Array): string | undefined {
  const start = bytes.subarray(0, SNIFFED_BYTES);
  if (encodingOf(bytes) === "UTF-16") return new TextDecoder("utf-16le", { ignoreBOM: true }).decode(bytes);
  const strays = toText(toByteString(start)).match(/\p{Surrogate}/gu)?.length ?? 0;
  if (start.includes(0) || strays > 4 + start.length / 5) return undefined;
  try {
    // The fast path. Decode as a stream, since part of a file may end inside a character.
    const text = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes, { stream: true });
    return text + toText(toByteString(bytes.subarray(new TextEncoder().encode(text).length)));
  } catch {
    return toText(toByteString(bytes));
  }
}

/** Escapes characters that are invisible or could reorder the line. Tabs and line breaks are kept. */
export function visible(text: string): string {
  return text.replace(/[^\t\n]+/g, escaped);
}

/** Characters that show as nothing, or as a plain space. */
export const BLANK = /[\p{Cf}\p{Default_Ignorable_Code_Point}]|(?! )\p{Zs}/gu;

/** Like `visible`, and also escapes these characters. */
export function spelledOut(text: string, characters: RegExp): string {
  return visible(text).replace(characters, (char) => {
    const hex = (char.codePointAt(0) as number).toString(16).padStart(4, "0");
    return hex.length > 4 ? `\\u{${hex}}` : `\\u${hex}`;
  });
}

export const TYPE_NAMES: Record<EntryType, string> = {
  file: "file",
  directory: "folder",
  symlink: "symbolic link",
  fifo: "FIFO",
  "char-device": "character device",
  "block-device": "block device",
};

export function percent(part: number, whole: number): string {
  return `${whole > 0 ? (100 * part) / whole : 0}%`;
}
