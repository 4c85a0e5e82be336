import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { counted, escaped, localTime, shortId } from "../../../display/text.js";
import type { TreeNode } from "../../../index.js";
import { Badges } from "../parts/badges.js";
import { Button } from "../parts/controls.js";
import { Icon, type IconName } from "../parts/icon.js";
import { atTab, go, hrefOf, type Route, TABS } from "../route.js";
import { GraphContext, titleOf } from "../snapshot-graph.js";
import { Changes } from "./changes.js";
import { Details } from "./details.js";
import { Files } from "./files.js";
import { Space } from "./space.js";

export interface TabProps {
  node: TreeNode;
  /** Its `snapshot` is the node's id. */
  route: Route;
}

const SCREENS: Record<Route["tab"], [label: string, icon: IconName, screen: (props: TabProps) => VNode]> = {
  files: ["Files", "folder", Files],
  changes: ["Changes", "changes", Changes],
  space: ["Space", "space", Space],
  details: ["Details", "details", Details],
};

export function SnapshotScreen({ node, route }: TabProps): VNode {
  const graph = useContext(GraphContext);
  const [, , Screen] = SCREENS[route.tab];
  const step = (id: string | null | undefined) => ({
    disabled: !id,
    repeats: true,
    onClick: () => go({ ...route, snapshot: id as string }),
  });
  const omissions = node.skipped.length + node.unstable.length;
  return (
    <>
      <header class="snapshot">
        <div class="title">
          <h1 style={graph.tint(node.id)}>{titleOf(node)}</h1>
          <Badges node={node} />
          <span class="spacer" />
          <Button icon="up" label="The parent" shortcut="[" {...step(node.parent)} />
          <Button icon="down" label="The first child" shortcut="]" {...step(node.children[0])} />
        </div>
        <p class="facts">
          <code>{shortId(node.id)}</code>
          <time>{localTime(node.createdAt)}</time>
          <span>{counted(node.stats.files, "file")}</span>
          {node.description && (
            <span class="description">{escaped(node.description.split("\n", 1)[0] as string)}</span>
          )}
        </p>
        <nav class="tabs" aria-label="Views">
          {TABS.map((tab, index) => (
            <a
              key={tab}
              href={hrefOf(atTab(route, tab))}
              aria-current={tab === route.tab ? "page" : undefined}
              aria-keyshortcuts={String(index + 1)}
            >
              <Icon name={SCREENS[tab][1]} />
              {SCREENS[tab][0]}
              {tab === "details" && omissions > 0 && (
                <span class="mark default" title="Paths that were skipped, or changed while they were read">
                  {omissions}
                </span>
              )}
            </a>
          ))}
        </nav>
      </header>
      <Screen node={node} route={route} />
    </>
  );
}
