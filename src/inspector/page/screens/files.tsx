/** The file browser: one folder, or what a search found, and beside it the file that is selected. */
import type { VNode } from "preact";
import { useContext, useEffect, useMemo, useRef, useState } from "preact/hooks";
import { bytes, counted, modeText, mtimeText, number, quoted } from "../../../display/text.js";
import type { EntryInfo } from "../../../index.js";
import type { SnapshotPath } from "../../protocol.js";
import { type Answer, useAnswer } from "../answers.js";
import { AreaChoice, Breadcrumbs, EntryName, LayerChip } from "../parts/badges.js";
import { Button, SearchBox } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { List } from "../parts/list.js";
import { Blank, FailureNotice, IncompleteNotice, Notice } from "../parts/notices.js";
import { atTab, folderOf, go, inside, type Route } from "../route.js";
import { saveChoice, savedChoice } from "../saved.js";
import { GraphContext } from "../snapshot-graph.js";
import { useDownload } from "./downloads.js";
import { Preview } from "./preview.js";
import type { TabProps } from "./snapshot.js";

const COLUMNS = { name: "Name", layer: "Layer", size: "Size", mode: "Mode", time: "Modified" };

/** Entries arrive sorted by name. Sorting by size or time puts the largest or newest first. */
const SORT_KEYS = {
  name: ({ type }: EntryInfo) => Number(type !== "directory"),
  size: ({ size }: EntryInfo) => -size,
  time: ({ mtimeNs }: EntryInfo) => -Number(mtimeNs),
};

interface Order {
  by: keyof typeof SORT_KEYS;
  isReversed: boolean;
}

/** It is saved as the column's name, after a minus if it is reversed. */
function useOrder(): [Order, (order: Order) => void] {
  const [order, setOrder] = useState<Order>(() => {
    const [, minus, by = "name"] = /^(-?)(name|size|time)$/.exec(savedChoice("order")) ?? [];
    return { by: by as Order["by"], isReversed: minus === "-" };
  });
  const change = (chosen: Order): void => {
    saveChoice("order", `${chosen.isReversed ? "-" : ""}${chosen.by}`);
    setOrder(chosen);
  };
  return [order, change];
}

/** Search results keep their arrival order, so that rows do not move while more are found. */
function sorted(entries: EntryInfo[], { by, isReversed }: Order, isSearch: boolean): EntryInfo[] {
  if (isSearch && by === "name") return isReversed ? entries.toReversed() : entries;
  const keyed = entries.map((entry) => ({ entry, key: SORT_KEYS[by](entry) })).sort((a, b) => a.key - b.key);
  return (isReversed ? keyed.reverse() : keyed).map(({ entry }) => entry);
}

function Heads({ order, onChange }: { order: Order; onChange(order: Order): void }): VNode {
  return (
    <div class="heads columns">
      {Object.entries(COLUMNS).map(([column, label]) => {
        if (!(column in SORT_KEYS)) return <span class={`cell-${column}`}>{label}</span>;
        const isUsed = order.by === column;
        const sort = (): void => onChange({ by: column as Order["by"], isReversed: isUsed && !order.isReversed });
        return (
          <button
            type="button"
            key={column}
            class={`cell-${column}`}
            aria-pressed={isUsed}
            data-repeats
            onClick={sort}
          >
            {label}
            {isUsed && <Icon name={order.isReversed === (column === "name") ? "down" : "up"} />}
          </button>
        );
      })}
    </div>
  );
}

/** Returns a lookup of the snapshot that last changed each entry of a folder, and whether it is still loading. */
function useOrigins(folder: SnapshotPath | undefined): [(entry: EntryInfo) => string | undefined, boolean] {
  const { items, done } = useAnswer("origins", folder);
  const origins = useMemo(() => new Map(items.map(({ name, from }) => [name, from])), [items]);
  // In a thin image, the remaining entries could also come from the base.
  const rest = useContext(GraphContext).about.base ? undefined : origins.get(null);
  const originOf = ({ path, name }: EntryInfo): string | undefined =>
    folderOf(path) === folder?.path ? (origins.get(name) ?? rest) : undefined;
  return [originOf, !done];
}

function EmptyFolder({ answer, route }: { answer: Answer<EntryInfo>; route: Route }): VNode {
  if (answer.error?.code === "PATH_NOT_FOUND") {
    return (
      <FailureNotice error={answer.error}>
        <Button onClick={() => go(atTab(route, "files"))}>Go to the root</Button>
      </FailureNotice>
    );
  }
  return (
    <Blank answer={answer}>
      {route.search ? (
        <Notice icon="search" title={`Nothing matches ${quoted(route.search)}`}>
          <p>
            Give part of a name or of a path, or a glob such as <code>*.log</code> or <code>{"src/**/*.ts"}</code>.
          </p>
        </Notice>
      ) : route.area === "state" && route.path === "" ? (
        <Notice icon="device" title="This snapshot has no state">
          <p>State is what a host saves beside the files, such as a machine's memory or a conversation.</p>
        </Notice>
      ) : (
        <Notice icon="folder" title="This folder is empty" />
      )}
    </Blank>
  );
}

function summaryOf({ items, done, progress, error }: Answer<EntryInfo>, isSearch: boolean): string {
  if (error) return "Not read";
  if (isSearch)
    return `${number(items.length)} found ${done ? "among" : "so far, in"} ${counted(progress?.done ?? 0, "path")}`;
  if (!done) return "Reading…";
  return `${counted(items.length, "item")} · ${bytes(items.reduce((sum, { size }) => sum + size, 0))}`;
}

export function Files({ route }: TabProps): VNode {
  const { snapshot, area, path, search } = route;
  const folder = folderOf(path);
  const folderPath = { snapshot, area, path: folder };
  const listed = useAnswer("readdir", search ? undefined : folderPath);
  const found = useAnswer("search", search ? { ...folderPath, path: "", pattern: search } : undefined);
  const answer = search ? found : listed;
  const [order, setOrder] = useOrder();
  const entries = useMemo(() => sorted(answer.items, order, search !== ""), [answer.items, order, search]);
  const summary = useMemo(() => summaryOf(answer, search !== ""), [answer, search]);
  const hasSelection = path !== inside(folder);
  const [originOf, isTracing] = useOrigins((search ? hasSelection : listed.done) ? folderPath : undefined);
  const download = useDownload();

  // After moving up, the cursor goes to the folder that the user came from.
  const trail = useRef({ here: folder, left: "" });
  if (trail.current.here !== folder) trail.current = { here: folder, left: trail.current.here };
  const { left } = trail.current;
  const start = useMemo(() => entries.findIndex((entry) => entry.path === left), [entries, left]);
  const selected = useMemo(() => entries.findIndex((entry) => entry.path === path), [entries, path]);
  const entry = entries[selected];

  const routeTo = ({ type, path }: EntryInfo): Route =>
    type === "directory" ? { ...route, path: inside(path), search: "" } : { ...route, path };
  useEffect(() => void (entry?.type === "directory" && go(routeTo(entry), "replace")), [entry]);

  const row = (each: EntryInfo): VNode => {
    const from = search ? undefined : originOf(each);
    return (
      <div class="columns">
        <EntryName entry={each} withFolder={search !== ""} />
        <span class="cell-layer">{from ? <LayerChip id={from} /> : isTracing && "…"}</span>
        <span class="cell-size">{each.type === "file" || each.type === "directory" ? bytes(each.size) : ""}</span>
        <code class="cell-mode">{modeText(each)}</code>
        <time class="cell-time">{mtimeText(each)}</time>
      </div>
    );
  };
  const close = (): void => go({ ...route, path: inside(folder) });

  return (
    <>
      <div class="toolbar">
        <AreaChoice route={route} />
        <Breadcrumbs route={route} folder={search ? "" : folder} />
        <SearchBox
          label="Search by name"
          shortcut="/"
          value={search}
          onChange={(text) => go({ ...route, path: inside(folder), search: text }, search ? "replace" : "assign")}
        />
        <Button
          icon="download"
          label="Download this folder as a zip"
          shortcut="z"
          disabled={search !== "" || listed.items.length === 0}
          onClick={() => download("zip", folderPath)}
        >
          Zip
        </Button>
      </div>
      <IncompleteNotice answer={answer} />
      <div class="split">
        <section class={search ? "listing found" : "listing"}>
          <Heads order={order} onChange={setOrder} />
          <List
            label="Files"
            shortcut="l"
            items={entries}
            identity={search || `${area}/${folder}`}
            rowHeight={30}
            row={row}
            selected={selected}
            start={search ? 0 : start}
            onOpen={(each) => go(routeTo(each))}
            onMove={(each) => hasSelection && each.type !== "directory" && go(routeTo(each), "replace")}
            onBack={() => go({ ...route, path: inside(search ? folder : folderOf(folder)), search: "" })}
          >
            <EmptyFolder answer={answer} route={route} />
          </List>
          <footer aria-busy={!answer.done}>
            {!answer.done && <span class="spinner" />}
            {summary}
          </footer>
        </section>
        {hasSelection && !answer.error && (
          <section class="pane" aria-label="Preview">
            {entry && entry.type !== "directory" ? (
              <Preview key={`${area}/${path}`} route={route} entry={entry} from={originOf(entry)} onClose={close} />
            ) : (
              <Blank answer={answer}>
                <Notice icon="search" title="Not in this snapshot">
                  <p>There is no {quoted(path)} here.</p>
                  <Button shortcut="Escape" onClick={close}>
                    Close
                  </Button>
                </Notice>
              </Blank>
            )}
          </section>
        )}
      </div>
    </>
  );
}
