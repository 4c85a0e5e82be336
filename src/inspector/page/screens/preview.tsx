import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { bytes as bytesText, escaped, modeText, mtimeText, number } from "../../../display/text.js";
import type { EntryInfo } from "../../../index.js";
import { fromByteString } from "../../../layers/encoding/bytes.js";
import { useContents } from "../contents.js";
import { EntryName, LayerChip } from "../parts/badges.js";
import { Hex, Picture, pictureType, Text } from "../parts/content.js";
import { Button, Choice } from "../parts/controls.js";
import { iconOf } from "../parts/icon.js";
import { Banner, Blank, Notice } from "../parts/notices.js";
import type { Route } from "../route.js";
import { TYPE_NAMES, textOf } from "../text.js";
import { useDownload } from "./downloads.js";
import { History } from "./history.js";

const PART_BYTES = 256 * 1024;

/** Describes an entry that is not a file, and so has no content to show. */
export function Special({ entry }: { entry: EntryInfo }): VNode {
  const { type, target, device } = entry;
  return (
    <Notice icon={iconOf(type)} title={`A ${TYPE_NAMES[type]}`}>
      {target !== undefined && (
        <p>
          It points to <code>{escaped(target)}</code>
        </p>
      )}
      {device && (
        <p>
          Major {device.major}, minor {device.minor}
        </p>
      )}
    </Notice>
  );
}

export function xattrsText({ xattrs }: EntryInfo): string {
  const shown = ([name, base64]: [string, string]): string =>
    `${name}=${textOf(fromByteString(atob(base64))) ?? `base64:${base64}`}`;
  return escaped(Object.entries(xattrs).map(shown).join(", "));
}

function FileBody({ route, entry, asHex }: { route: Route; entry: EntryInfo; asHex: boolean }): VNode {
  const [isAtEnd, setAtEnd] = useState(false);
  const [isNoPicture, setNoPicture] = useState(false);
  const type = asHex || isNoPicture ? undefined : pictureType(entry);
  const isPartial = !type && entry.size > PART_BYTES;
  // Start at a multiple of 16, so that the hex rows line up with those of the whole file.
  const start = isPartial && isAtEnd ? 16 * Math.ceil((entry.size - PART_BYTES) / 16) : 0;
  const { answer, bytes, text } = useContents(route, entry, start, type ? entry.size : PART_BYTES);
  const ends: [boolean, string][] = [
    [false, "Start"],
    [true, "End"],
  ];
  return (
    <>
      {isPartial && (
        <Banner>
          Only the {isAtEnd ? "last" : "first"} part of its {bytesText(entry.size)} is shown.
          <Choice options={ends} value={isAtEnd} onChange={setAtEnd} />
        </Banner>
      )}
      {answer.error && answer.items.length > 0 && (
        <Banner tone="warn">Only what comes before the damage is shown. {escaped(answer.error.message)}</Banner>
      )}
      {!bytes?.length ? (
        <Blank answer={answer} />
      ) : type ? (
        <Picture bytes={bytes} type={type} name={escaped(entry.name)} onError={() => setNoPicture(true)} />
      ) : text === undefined || asHex ? (
        <Hex bytes={bytes} start={start} />
      ) : (
        <Text text={text} isTail={start > 0} />
      )}
    </>
  );
}

type View = "preview" | "hex" | "history";

const VIEWS: [View, string][] = [
  ["preview", "Preview"],
  ["hex", "Hex"],
  ["history", "History"],
];

interface PreviewProps {
  route: Route;
  entry: EntryInfo;
  /** The snapshot that last changed the entry. */
  from: string | undefined;
  onClose(): void;
}

export function Preview({ route, entry, from, onClose }: PreviewProps): VNode {
  const [chosen, setView] = useState<View>("preview");
  const download = useDownload();
  const isFile = entry.type === "file";
  const { snapshot, area, path } = route;
  const views = VIEWS.filter(([each]) => each !== "hex" || (isFile && entry.size > 0));
  const view = views.some(([each]) => each === chosen) ? chosen : "preview";
  return (
    <>
      <header>
        <div class="title">
          <EntryName entry={entry} />
          <Choice options={views} value={view} onChange={setView} />
          {isFile && (
            <Button
              icon="download"
              label="Download"
              shortcut="d"
              onClick={() => download("read", { snapshot, area, path }, entry.size)}
            />
          )}
          <Button icon="close" label="Close the preview" shortcut="Escape" onClick={onClose} />
        </div>
        <p class="facts">
          {from && (
            <span class="from">
              from <LayerChip id={from} to={{ ...route, tab: "changes", against: "", search: "" }} />
            </span>
          )}
          {isFile && <span title={`${number(entry.size)} bytes`}>{bytesText(entry.size)}</span>}
          <code>{modeText(entry)}</code>
          <span title="Owner and group">
            {entry.uid}:{entry.gid}
          </span>
          <time>{mtimeText(entry)}</time>
          {entry.hardLink !== undefined && <span>hard-link group of {escaped(entry.hardLink)}</span>}
          {xattrsText(entry) && <code class="description">{xattrsText(entry)}</code>}
        </p>
      </header>
      {view === "history" ? (
        <History route={route} />
      ) : !isFile ? (
        <Special entry={entry} />
      ) : entry.size === 0 ? (
        <Notice icon="file" title="This file is empty" />
      ) : (
        <FileBody key={snapshot} route={route} entry={entry} asHex={view === "hex"} />
      )}
    </>
  );
}
