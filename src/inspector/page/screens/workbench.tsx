/** The layout for an open image or store: the top bar, the snapshot sidebar, and the selected snapshot. */
import type { VNode } from "preact";
import { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { bytes, counted, escaped, quoted } from "../../../display/text.js";
import type { Served } from "../../protocol.js";
import { useAnswer } from "../answers.js";
import { Button } from "../parts/controls.js";
import { Banner, Notice } from "../parts/notices.js";
import { atTab, go, type Route, useRoute } from "../route.js";
import { GraphContext, SnapshotGraph, titleOf } from "../snapshot-graph.js";
import { Downloads } from "./downloads.js";
import { Shortcuts, ThemeButton } from "./preferences.js";
import { SnapshotScreen } from "./snapshot.js";
import { SnapshotList } from "./snapshot-list.js";
import { Verify } from "./verify.js";
import { isAboutKey, Locked, Opening, Welcome } from "./welcome.js";

interface WorkbenchProps {
  subject: Served;
  /** A button that returns to what was open before. */
  back: VNode | undefined;
  onChoose(): void;
  onCancel(): void;
  onShown(): void;
}

function NoSnapshot({ route, matches }: { route: Route; matches: number }): VNode {
  if (useContext(GraphContext).nodes.length === 0) {
    return (
      <Notice icon="layers" title="No snapshots yet">
        <p>
          Take one with <code>varve snapshot</code>, then reload this page.
        </p>
      </Notice>
    );
  }
  return (
    <Notice icon="search" title={matches > 0 ? `The link fits ${matches} snapshots` : "No such snapshot here"}>
      <p>The link names {quoted(route.snapshot)}. Pick a snapshot from the list.</p>
      <Button onClick={() => go({ ...atTab(route, "files"), snapshot: "" })}>Show the newest</Button>
    </Notice>
  );
}

function Bench({ subject, back, onChoose, onShown }: WorkbenchProps): VNode {
  const graph = useContext(GraphContext);
  const asked = useRoute();
  const matches = useMemo(() => graph.matching(asked.snapshot), [graph, asked.snapshot]);
  const node = matches.length === 1 ? matches[0] : undefined;
  const route = { ...asked, snapshot: node?.id ?? asked.snapshot };
  const { base, damage } = graph.about;
  useEffect(() => {
    document.title = [node && titleOf(node), escaped(subject.name), "varve"].filter(Boolean).join(" · ");
  }, [node, subject]);
  // Clear a link that matched this image when another is opened. A link that matched nothing may be meant for the
  // next image.
  const isFollowed = useRef(false);
  isFollowed.current = node !== undefined;
  useLayoutEffect(() => () => void (isFollowed.current && location.replace("#")), []);
  useLayoutEffect(() => void onShown(), []);
  // In a narrow window the sidebar is shown in place of the snapshot, and only while one is being picked.
  const [isPicking, setPicking] = useState(false);
  const sidebar = useRef<HTMLElement>(null);
  useEffect(() => void (isPicking && sidebar.current?.querySelector<HTMLElement>(".list")?.focus()), [isPicking]);
  const pick = ({ id }: { id: string }, how: "assign" | "replace"): void => {
    if (how === "assign") setPicking(false);
    go({ ...route, snapshot: id }, how);
  };
  return (
    <>
      <header class="top">
        <span class="logo" />
        <strong>varve</strong>
        <span class="subject">{escaped(subject.name)}</span>
        <span class="muted summary">
          {subject.kind === "image" ? `image of ${bytes(subject.size)}` : "store"} ·{" "}
          {counted(graph.nodes.length, "snapshot")}
        </span>
        {back}
        <span class="narrow-only">
          <Button
            icon={isPicking ? "close" : "layers"}
            label="Show or hide the snapshots"
            shortcut="s"
            onClick={() => setPicking(!isPicking)}
          >
            Snapshots
          </Button>
        </span>
        <Verify route={route} kind={subject.kind} />
        <Button icon="open" label="Open an image" shortcut="o" onClick={onChoose}>
          Open
        </Button>
        <ThemeButton />
        <Shortcuts />
      </header>
      {damage && (
        <Banner tone="warn">
          This image is damaged: {escaped(damage)}. All that is left of it is shown. Verify lists what is lost.
        </Banner>
      )}
      {base && (
        <Banner>
          This is a thin image. What did not change since its base <code>{base}</code> is not in it.
        </Banner>
      )}
      <div class={isPicking ? "bench picking" : "bench"}>
        <aside ref={sidebar} aria-label="Snapshots">
          <SnapshotList selected={node?.id} isMain onPick={pick} />
        </aside>
        <main>
          {node ? (
            <SnapshotScreen node={node} route={route} />
          ) : (
            <NoSnapshot route={route} matches={matches.length} />
          )}
        </main>
      </div>
    </>
  );
}

export function Workbench(props: WorkbenchProps): VNode {
  const { name } = props.subject;
  const [key, setKey] = useState<string | undefined>(undefined);
  const opening = useAnswer("about", { key });
  const [about] = opening.items;
  const rows = useAnswer("tree", about && {});
  const graph = useMemo(() => about && rows.done && new SnapshotGraph(rows.items, about), [about, rows]);
  const error = opening.error ?? rows.error;
  if (error && isAboutKey(error))
    return <Locked name={name} error={error} back={props.back} onKey={setKey} onChoose={props.onChoose} />;
  if (error) return <Welcome failed={{ name, error }} back={props.back} onChoose={props.onChoose} />;
  if (!graph) return <Opening name={name} progress={opening.progress} onCancel={props.onCancel} />;
  return (
    <GraphContext.Provider value={graph}>
      <Downloads>
        <Bench {...props} />
      </Downloads>
    </GraphContext.Provider>
  );
}
