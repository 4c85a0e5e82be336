import type { VNode } from "preact";
import type { EntryType } from "../../../index.js";

/** Strokes on a grid of 16. */
const SHAPES = {
  folder: "M1.75 4.25a1 1 0 0 1 1-1h3.1l1.5 1.75h5.9a1 1 0 0 1 1 1v6a1 1 0 0 1-1 1H2.75a1 1 0 0 1-1-1z",
  file: "M9.25 1.75h-5a1 1 0 0 0-1 1v10.5a1 1 0 0 0 1 1h7.5a1 1 0 0 0 1-1v-8zv3.5h3.5",
  link: "M3 13V9.5a3 3 0 0 1 3-3h7M10 3.5l3 3-3 3",
  device: "M4 4h8v8H4zM6.5 2v2m3-2v2m-3 8v2m3-2v2M2 6.5h2m-2 3h2m8-3h2m-2 3h2",
  changes: "M8 2.5v7M4.5 6h7M4.5 13h7",
  space: "M2 2.5h12v11H2zM8.5 2.5v11M8.5 8.5H14",
  details: "M8 14.25a6.25 6.25 0 1 0 0-12.5 6.25 6.25 0 0 0 0 12.5zM8 7.5v3.5M8 5.1v.1",
  search: "M7 11.75a4.75 4.75 0 1 0 0-9.5 4.75 4.75 0 0 0 0 9.5zM10.5 10.5 14 14",
  download: "M8 2v8M4.75 7 8 10.25 11.25 7M2.5 13.5h11",
  open: "M8 10.25v-8M4.75 5.25 8 2l3.25 3.25M2.5 10v3.5h11V10",
  shield: "M8 1.75 2.75 3.5v4.25c0 3 2 5.25 5.25 6.5 3.25-1.25 5.25-3.5 5.25-6.5V3.5zM5.75 8 7.4 9.6l3-3.3",
  warning: "M8 2 1.5 13.5h13zM8 6.5v3.25M8 11.6v.1",
  theme: "M13.5 9.5a5.75 5.75 0 0 1-7-7 5.75 5.75 0 1 0 7 7z",
  keys: "M1.5 4h13v8h-13zM4.25 6.5h.1m2.4 0h.1m2.4 0h.1m2.4 0h.1M5 9.5h6",
  close: "m4 4 8 8m0-8-8 8",
  back: "m10 4-4 4 4 4",
  up: "m4 10 4-4 4 4",
  down: "m4 6 4 4 4-4",
  swap: "M2.5 5.5h11L11 3M13.5 10.5h-11L5 13",
  layers: "M8 2 1.75 5.25 8 8.5l6.25-3.25zM1.75 8.25 8 11.5l6.25-3.25M1.75 11.25 8 14.5l6.25-3.25",
};

export type IconName = keyof typeof SHAPES;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={SHAPES[name]} />
    </svg>
  );
}

const TYPE_ICONS: Partial<Record<EntryType, IconName>> = { file: "file", directory: "folder", symlink: "link" };

export function iconOf(type: EntryType): IconName {
  return TYPE_ICONS[type] ?? "device";
}
