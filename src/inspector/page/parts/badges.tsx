/** Small components that identify snapshots and paths throughout the page. */
import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import { escaped, number } from "../../../display/text.js";
import type { Area, EntryInfo, SnapshotStats, TreeNode } from "../../../index.js";
import { folderOf, go, hrefOf, inside, type Route } from "../route.js";
import { GraphContext, titleOf } from "../snapshot-graph.js";
import { Choice } from "./controls.js";
import { Icon, iconOf } from "./icon.js";

/** A snapshot's name in its colour. With `to`, it links to that route in the snapshot. */
export function LayerChip({ id, to }: { id: string; to?: Route }): VNode | null {
  const graph = useContext(GraphContext);
  const node = graph.get(id);
  if (!node) return null;
  const attributes = { class: "layer", style: graph.tint(id), title: titleOf(node) };
  if (!to) return <span {...attributes}>{titleOf(node)}</span>;
  return (
    <a {...attributes} href={hrefOf({ ...to, snapshot: id })}>
      {titleOf(node)}
    </a>
  );
}

export function Badges({ node, isBrief }: { node: TreeNode; isBrief?: boolean }): VNode {
  const kinds = [
    ["active", "active in", node.activeIn],
    ["default", "default in", node.defaultIn],
    ["template", "template", node.templates],
  ] as const;
  return (
    <>
      {kinds.map(([kind, words, names]) => {
        const full = `${words} ${escaped(names.join(", "))}`;
        return (
          names.length > 0 && (
            <span key={kind} class={`mark ${kind}`} title={full}>
              {isBrief ? kind : full}
            </span>
          )
        );
      })}
    </>
  );
}

export function Counts({ added, modified, deleted }: Pick<SnapshotStats, "added" | "modified" | "deleted">): VNode {
  return (
    <span class="counts">
      {added > 0 && <span class="added">+{number(added)}</span>}
      {modified > 0 && <span class="modified">~{number(modified)}</span>}
      {deleted > 0 && <span class="deleted">−{number(deleted)}</span>}
    </span>
  );
}

export function EntryName({ entry, withFolder }: { entry: EntryInfo; withFolder?: boolean }): VNode {
  const note = withFolder ? folderOf(entry.path) : entry.target === undefined ? "" : `→ ${entry.target}`;
  return (
    <span class="entry-name" title={escaped(entry.path)}>
      <Icon name={iconOf(entry.type)} />
      <span class="name">{escaped(entry.name)}</span>
      {note && <span class="note">{escaped(note)}</span>}
    </span>
  );
}

export function AreaChoice({ route }: { route: Route }): VNode {
  const options: [Area, string][] = [
    ["files", "Files"],
    ["state", "State"],
  ];
  return (
    <Choice
      options={options}
      value={route.area}
      shortcut="a"
      onChange={(area) => go({ ...route, area, path: "" })}
    />
  );
}

export function Breadcrumbs({ route, folder }: { route: Route; folder: string }): VNode {
  const names = folder === "" ? [] : folder.split("/");
  return (
    <nav class="breadcrumbs" aria-label="Folder">
      <div>
        {["root", ...names].map((name, depth) => (
          <a
            key={depth}
            class="crumb"
            href={hrefOf({ ...route, path: inside(names.slice(0, depth).join("/")), search: "" })}
            aria-current={depth === names.length ? "location" : undefined}
          >
            {escaped(name)}
          </a>
        ))}
      </div>
    </nav>
  );
}
