/** The snapshots that changed a path. Each row links to its change. */
import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { bytes, escaped, localTime } from "../../../display/text.js";
import type { Revision } from "../../protocol.js";
import { useAnswer } from "../answers.js";
import { LayerChip } from "../parts/badges.js";
import { List } from "../parts/list.js";
import { Blank, IncompleteNotice } from "../parts/notices.js";
import { atTab, go, type Route } from "../route.js";
import { GraphContext } from "../snapshot-graph.js";

const ROW_HEIGHT = 30;

export function History({ route }: { route: Route }): VNode {
  const graph = useContext(GraphContext);
  const { snapshot, area, path } = route;
  const answer = useAnswer("history", { snapshot, area, path });
  const row = ({ snapshot: id, kind, size }: Revision): VNode => {
    const node = graph.get(id);
    return (
      <div class="revision">
        <LayerChip id={id} />
        <span class={`kind ${kind}`}>{kind}</span>
        <span class="description">{escaped(node?.description?.split("\n", 1)[0] ?? "")}</span>
        {size !== null && <span>{bytes(size)}</span>}
        {node && <time>{localTime(node.createdAt)}</time>}
      </div>
    );
  };
  return (
    <>
      <IncompleteNotice answer={answer} />
      <List
        label="History"
        items={answer.items}
        identity={`${snapshot} ${area} ${path}`}
        rowHeight={ROW_HEIGHT}
        selected={-1}
        row={row}
        onOpen={(revision) => go({ ...atTab(route, "changes"), snapshot: revision.snapshot, path })}
      >
        <Blank answer={answer} />
      </List>
    </>
  );
}
