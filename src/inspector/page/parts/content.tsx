/** Shows bytes as a picture, text or hex. None of these lets the browser run the content. */
import { lookup } from "mrmime";
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { number } from "../../../display/text.js";
import type { EntryInfo } from "../../../index.js";
import { visible } from "../text.js";
import { InParts } from "./in-parts.js";
import { List } from "./list.js";

export const LINES_AT_ONCE = 2000;
const MAX_PICTURE_BYTES = 32 * 1024 * 1024;
const HEX_COLUMNS = 16;

/**
 * Returns the media type if the entry can be shown as a picture. SVG is an active document, so it is shown as text.
 */
export function pictureType({ type, name, size }: EntryInfo): string | undefined {
  const media = name.includes(".") ? lookup(name) : undefined;
  const isShown = /^image\/(?:png|apng|jpeg|gif|webp|avif|bmp)$/.test(media ?? "");
  return isShown && type === "file" && size <= MAX_PICTURE_BYTES ? media : undefined;
}

interface PictureProps {
  bytes: Uint8Array<ArrayBuffer>;
  type: string;
  name: string;
  /** Called if the bytes are not a valid picture. */
  onError(): void;
}

export function Picture({ bytes, type, name, onError }: PictureProps): VNode {
  const url = useMemo(() => URL.createObjectURL(new Blob([bytes], { type })), [bytes, type]);
  const [size, setSize] = useState("");
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  return (
    <figure class="picture">
      <img
        src={url}
        alt={name}
        onError={onError}
        onLoad={({ currentTarget: image }) =>
          setSize(`${number(image.naturalWidth)} × ${number(image.naturalHeight)}`)
        }
      />
      <figcaption>{size}</figcaption>
    </figure>
  );
}

interface CodeProps {
  kind?: "diff" | "tail";
  /** The highest line number. */
  lines: number;
  children: ComponentChildren;
}

export function Code({ kind, lines, children }: CodeProps): VNode {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls, so the keyboard must reach it
    <div class={`code ${kind ?? ""}`} tabIndex={0} style={{ "--digits": lines > 0 ? String(lines).length : 0 }}>
      <div>{children}</div>
    </div>
  );
}

/** A file's tail is scrolled to its last line. It has no line numbers, since the earlier lines were not read. */
export function Text({ text, isTail }: { text: string; isTail: boolean }): VNode {
  const lines = useMemo(() => text.replace(/\r?\n$/, "").split(/\r?\n/), [text]);
  return (
    <Code kind={isTail ? "tail" : undefined} lines={isTail ? 0 : lines.length}>
      <InParts items={isTail ? lines.slice(-LINES_AT_ONCE) : lines} step={LINES_AT_ONCE}>
        {(line, index) => (
          <div class="line" data-number={isTail ? "" : index + 1}>
            <span>{visible(line) || "\n"}</span>
          </div>
        )}
      </InParts>
    </Code>
  );
}

/** `start` is the offset of the bytes in their file. */
export function Hex({ bytes, start }: { bytes: Uint8Array; start: number }): VNode {
  const offsets = useMemo(
    () => Array.from({ length: Math.ceil(bytes.length / HEX_COLUMNS) }, (_, row) => row * HEX_COLUMNS),
    [bytes],
  );
  const row = (offset: number): VNode => {
    const some = [...bytes.subarray(offset, offset + HEX_COLUMNS)];
    const digits = some.map((byte, at) => (at === HEX_COLUMNS / 2 ? " " : "") + byte.toString(16).padStart(2, "0"));
    return (
      <>
        <span class="faint">{(start + offset).toString(16).padStart(8, "0")}</span>
        <span>{digits.join(" ").padEnd(3 * HEX_COLUMNS)}</span>
        <span class="muted">{String.fromCharCode(...some).replace(/[^ -~]/g, "·")}</span>
      </>
    );
  };
  return (
    <div class="hex">
      <List label="Bytes" items={offsets} rowHeight={20} row={row} selected={-1} onOpen={() => {}} />
    </div>
  );
}
