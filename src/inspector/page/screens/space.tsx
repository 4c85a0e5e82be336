/** What takes the space: a treemap of a folder, and its entries by size. */
import { type HierarchyRectangularNode, hierarchy, treemap } from "d3-hierarchy";
import type { VNode } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { bytes, escaped, number } from "../../../display/text.js";
import type { Tile } from "../../protocol.js";
import { useAnswer } from "../answers.js";
import { AreaChoice, Breadcrumbs, EntryName } from "../parts/badges.js";
import { List } from "../parts/list.js";
import { Blank, IncompleteNotice, Notice } from "../parts/notices.js";
import { atTab, folderOf, go, hrefOf, inside, type Route } from "../route.js";
import { hueStyle } from "../snapshot-graph.js";
import { percent } from "../text.js";
import type { TabProps } from "./snapshot.js";

/** In pixels: the height of an expanded folder's caption, and the smallest tiles that are expanded or named. */
const CAPTION = 22;
const MIN_OPENED = 64;
const MIN_NAMED = 36;

type Box = HierarchyRectangularNode<Tile>;

const labelOf = ({ entry, count }: Tile): string => (entry ? escaped(entry.name) : `${number(count)} smaller`);

/** A folder's tile opens that folder, and any other tile opens the Files tab. `folder` contains the tile. */
function routeTo(route: Route, { entry }: Tile, folder: string): Route {
  if (entry?.type === "directory") return { ...route, path: inside(entry.path) };
  return { ...atTab(route, "files"), path: entry?.path ?? inside(folder) };
}

const isOpened = ({ children, x0, x1, y0, y1 }: Box): boolean =>
  !!children && Math.min(x1 - x0, y1 - y0) >= MIN_OPENED;

function layOut(tiles: Tile[], width: number, height: number): Box[] {
  const root = hierarchy<Tile>({ entry: null, size: 0, count: 0, children: tiles });
  const inner = ({ depth }: Box): number => (depth === 0 ? 0 : 3);
  return treemap<Tile>()
    .size([width, height])
    .round(true)
    .paddingInner(({ depth }) => (depth === 0 ? 3 : 2))
    .paddingOuter(inner)
    .paddingTop(({ depth }) => (depth === 0 ? 0 : CAPTION))(root.sum(({ children, size }) => (children ? 0 : size)))
    .descendants()
    .filter(
      (box) => box.depth > 0 && box.x1 > box.x0 && box.y1 > box.y0 && box.ancestors().slice(1, -1).every(isOpened),
    );
}

function Treemap({ tiles, route, folder }: { tiles: Tile[]; route: Route; folder: string }): VNode {
  const frame = useRef<HTMLDivElement>(null);
  const [[width, height], setSize] = useState<[number, number]>([0, 0]);
  useLayoutEffect(() => {
    const element = frame.current as HTMLDivElement;
    const observer = new ResizeObserver(() => setSize([element.clientWidth, element.clientHeight]));
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  const boxes = useMemo(() => layOut(tiles, width, height), [tiles, width, height]);
  return (
    <div class="treemap" ref={frame}>
      {boxes.map((box) => {
        const { data: tile, x0, x1, y0, y1 } = box;
        const rank = tiles.indexOf((box.ancestors().at(-2) as Box).data);
        const bounds = { left: `${x0}px`, top: `${y0}px`, width: `${x1 - x0}px`, height: `${y1 - y0}px` };
        const around = box.parent?.data.entry?.path ?? folder;
        const hasRoomForSize = x1 - x0 >= (isOpened(box) ? 2 : 1) * MIN_OPENED && y1 - y0 >= 2 * CAPTION;
        const isNamed = x1 - x0 >= MIN_NAMED && y1 - y0 >= CAPTION;
        return (
          <a
            key={tile}
            class={`tile ${tile.entry ? "" : "rest"} ${isOpened(box) ? "opened" : ""}`}
            style={{ ...bounds, ...hueStyle(rank), "--depth": box.depth }}
            href={hrefOf(routeTo(route, tile, around))}
            title={`${tile.entry ? escaped(tile.entry.path) : labelOf(tile)}\n${bytes(tile.size)}`}
            tabIndex={-1}
          >
            {isNamed && <b>{labelOf(tile)}</b>}
            {hasRoomForSize && <span>{bytes(tile.size)}</span>}
          </a>
        );
      })}
    </div>
  );
}

export function Space({ route }: TabProps): VNode {
  const folder = folderOf(route.path);
  const answer = useAnswer("tiles", { snapshot: route.snapshot, area: route.area, path: folder });
  const tiles = answer.items;
  const total = tiles.reduce((sum, { size }) => sum + size, 0);
  const row = (tile: Tile, rank: number): VNode => (
    <div
      class={tile.entry ? "share" : "share rest"}
      style={{ ...hueStyle(rank), "--share": percent(tile.size, total) }}
    >
      {tile.entry ? <EntryName entry={tile.entry} /> : <span class="entry-name muted">{labelOf(tile)}</span>}
      <span class="cell-size">{bytes(tile.size)}</span>
    </div>
  );
  return (
    <>
      <div class="toolbar">
        <AreaChoice route={route} />
        <Breadcrumbs route={route} folder={folder} />
        <span class="muted">By length, before compression and sharing</span>
      </div>
      <IncompleteNotice answer={answer} />
      <div class="split space">
        <section class="listing">
          <List
            label="Largest entries"
            shortcut="l"
            items={tiles}
            identity={`${route.area}/${folder}`}
            rowHeight={36}
            row={row}
            selected={-1}
            onOpen={(tile) => go(routeTo(route, tile, folder))}
            onBack={() => go({ ...route, path: inside(folderOf(folder)) })}
          >
            <Blank answer={answer}>
              <Notice icon="space" title="Nothing here takes any space" />
            </Blank>
          </List>
          <footer>{bytes(total)} in all</footer>
        </section>
        {(tiles.length > 0 || !answer.done) && (
          <section class="pane" aria-label="Treemap">
            <Treemap tiles={tiles} route={route} folder={folder} />
          </section>
        )}
      </div>
    </>
  );
}
