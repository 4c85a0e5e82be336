/** One changed path: what differs in its metadata, and in its content. */
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { bytes, escaped, modeText, mtimeText } from "../../../display/text.js";
import type { Change, ChangedField, EntryInfo } from "../../../index.js";
import { useContents } from "../contents.js";
import { EntryName } from "../parts/badges.js";
import { Picture, pictureType } from "../parts/content.js";
import { Button } from "../parts/controls.js";
import { FailureNotice, Notice, Waiting } from "../parts/notices.js";
import { atTab, go, type Route } from "../route.js";
import { encodingOf, TYPE_NAMES } from "../text.js";
import { LineDiff } from "./line-diff.js";
import { Special, xattrsText } from "./preview.js";
import type { Side } from "./rest-notice.js";

const COMPARED_BYTES = 4 * 1024 * 1024;

const FIELDS: Record<ChangedField, [label: string, show: (entry: EntryInfo) => string]> = {
  type: ["type", ({ type }) => TYPE_NAMES[type]],
  content: [
    "",
    ({ size, target, device }) => escaped(target ?? (device ? `${device.major}:${device.minor}` : bytes(size))),
  ],
  mode: ["mode", modeText],
  owner: ["owner", ({ uid, gid }) => `${uid}:${gid}`],
  mtime: ["mtime", mtimeText],
  xattrs: ["xattrs", (entry) => xattrsText(entry) || "none"],
  hardLink: ["hard-link group", ({ hardLink }) => escaped(hardLink ?? "none")],
};

interface ChangeProps {
  route: Route;
  base: string | null;
  change: Change;
}

function ContentChange({ route, base, change: { before, after } }: ChangeProps): VNode {
  const [isNoPicture, setNoPicture] = useState(false);
  const files = [before, after].filter((entry) => entry?.type === "file") as EntryInfo[];
  const type = !isNoPicture && files.every(pictureType) ? pictureType(files[0] as EntryInfo) : undefined;
  const largest = Math.max(...files.map(({ size }) => size));
  const length = type ? Math.max(1, largest) : COMPARED_BYTES;
  const old = useContents({ ...route, snapshot: base ?? "" }, before, 0, length);
  const fresh = useContents(route, after, 0, length);
  const error = old.answer.error ?? fresh.answer.error;
  if (error) return <FailureNotice error={error} />;
  if (!old.bytes || !fresh.bytes) return <Waiting />;
  if (largest === 0) return <Notice icon="file" title="An empty file" />;
  if (type) {
    const side = (name: string, kind: string, content: Uint8Array<ArrayBuffer>): VNode | false =>
      content.length > 0 && (
        <div>
          <h3 class={kind}>{name}</h3>
          <Picture bytes={content} type={type} name={name} onError={() => setNoPicture(true)} />
        </div>
      );
    return (
      <div class="pictures">
        {side("Before", "deleted", old.bytes)}
        {side("After", "added", fresh.bytes)}
      </div>
    );
  }
  if (old.text === undefined || fresh.text === undefined) {
    return (
      <Notice icon="file" title="A binary file">
        <p>It has no lines to compare. Use the Files tab to view it as hex or download it.</p>
      </Notice>
    );
  }
  const sideOf = (snapshot: string, entry: EntryInfo | null, text: string, start: Uint8Array): Side => {
    const size = entry?.type === "file" ? entry.size : 0;
    const file = { snapshot, area: route.area, path: entry?.path ?? "" };
    return { file, size, text, isCut: size > length, encoding: encodingOf(start) };
  };
  return (
    <LineDiff
      before={sideOf(base ?? "", before, old.text, old.bytes)}
      after={sideOf(route.snapshot, after, fresh.text, fresh.bytes)}
    />
  );
}

/** In a narrow window, the change covers the list. */
export function BackToList({ route }: { route: Route }): VNode {
  return (
    <span class="narrow-only">
      <Button icon="close" label="Back to the list" shortcut="Escape" onClick={() => go({ ...route, path: "" })} />
    </span>
  );
}

export function ChangeView(props: ChangeProps): VNode {
  const { route, base, change } = props;
  const { path, kind, before, after, fields } = change;
  const entry = (after ?? before) as EntryInfo;
  const hasFile = before?.type === "file" || after?.type === "file";
  const isRewritten = kind !== "modified" || fields.includes("content") || fields.includes("type");
  const show = (): void =>
    go({ ...atTab(route, "files"), snapshot: after ? route.snapshot : (base as string), path });
  return (
    <>
      <header>
        <div class="title">
          <EntryName entry={entry} withFolder />
          <Button icon="folder" onClick={show}>
            {after ? "Show in files" : "Show as it was"}
          </Button>
          <BackToList route={route} />
        </div>
        <p class="facts">
          <span class={`kind ${kind}`}>{kind}</span>
          {before && after ? (
            fields.map((field) => (
              <span key={field}>
                {FIELDS[field][0]} {FIELDS[field][1](before)} → {FIELDS[field][1](after)}
              </span>
            ))
          ) : (
            <>
              <span>{bytes(entry.size)}</span>
              <code>{modeText(entry)}</code>
              <time>{mtimeText(entry)}</time>
            </>
          )}
        </p>
      </header>
      {!hasFile ? (
        <Special entry={entry} />
      ) : isRewritten ? (
        <ContentChange {...props} />
      ) : (
        <Notice icon="file" title="The content is the same">
          <p>Only the file's metadata changed.</p>
        </Notice>
      )}
    </>
  );
}
