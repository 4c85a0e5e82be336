/** A snapshot's layer, or its difference from any other. */
import type { VNode } from "preact";
import { useContext, useMemo, useState } from "preact/hooks";
import { counted, quoted } from "../../../display/text.js";
import type { Change, EntryInfo } from "../../../index.js";
import { matcherOf } from "../../glob.js";
import { useAnswer } from "../answers.js";
import { isNarrow } from "../narrow.js";
import { AreaChoice, Counts, EntryName, LayerChip } from "../parts/badges.js";
import { Button, Dialog, SearchBox } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { List } from "../parts/list.js";
import { Banner, Blank, IncompleteNotice, Notice } from "../parts/notices.js";
import { atTab, go, inside, NOTHING } from "../route.js";
import { GraphContext } from "../snapshot-graph.js";
import { BackToList, ChangeView } from "./change.js";
import type { TabProps } from "./snapshot.js";
import { SnapshotList } from "./snapshot-list.js";

const LETTERS = { added: "A", modified: "M", deleted: "D" };

const entryOf = ({ before, after }: Change): EntryInfo => (after ?? before) as EntryInfo;

/** Chooses what the snapshot is compared with. `base` is the current choice's id, or null for the empty state. */
function BasePicker({ node, route, base }: TabProps & { base: string | null }): VNode {
  const [isOpen, setOpen] = useState(false);
  const pick = (against: string): void => {
    setOpen(false);
    go({ ...route, against });
  };
  return (
    <div class="versus">
      <span class="muted">{base === node.parent ? "Layer over" : "From"}</span>
      <Button label="Compare with another snapshot" shortcut="c" onClick={() => setOpen(true)}>
        {base === null ? "nothing" : <LayerChip id={base} />}
        <Icon name="down" />
      </Button>
      {base !== null && base !== node.parent && (
        <>
          <span class="muted">to</span>
          <LayerChip id={node.id} />
          <Button
            icon="swap"
            label="Swap the two"
            onClick={() => go({ ...route, snapshot: base, against: node.id })}
          />
        </>
      )}
      {isOpen && (
        <Dialog title="Compare with" onClose={() => setOpen(false)}>
          <SnapshotList selected={base ?? undefined} onPick={({ id }) => pick(id)} />
          <footer>
            <Button onClick={() => pick(NOTHING)}>Nothing</Button>
            <Button disabled={node.parent === null} onClick={() => pick("")}>
              The parent
            </Button>
          </footer>
        </Dialog>
      )}
    </div>
  );
}

function ChangeList({ node, route, base }: TabProps & { base: string | null }): VNode {
  const { area, path, search } = route;
  const isThin = useContext(GraphContext).about.base !== null;
  const answer = useAnswer("diff", { a: base, b: node.id, area });
  const changes = useMemo(() => {
    if (search === "") return answer.items;
    const matches = matcherOf(search, true);
    return answer.items.filter((change) => matches(entryOf(change)));
  }, [answer.items, search]);
  const counts = useMemo(() => {
    const made = { added: 0, modified: 0, deleted: 0 };
    for (const { kind } of changes) made[kind]++;
    return made;
  }, [changes]);
  const change = useMemo(() => {
    const folder = path.replace(/\/$/, "");
    const asked = answer.items.find((each) => each.path === folder);
    if (asked || (path !== "" && !answer.done)) return asked;
    const below = changes.filter((each) => each.path.startsWith(inside(folder)));
    return below.find((each) => entryOf(each).type !== "directory") ?? below[0];
  }, [answer, changes, path]);
  const selected = useMemo(() => (change ? changes.indexOf(change) : -1), [changes, change]);
  const isWhole = !answer.error && !answer.isCut && answer.gaps.length === 0 && !(base === null && isThin);
  const row = (each: Change): VNode => (
    <div class={`change ${each.kind}`}>
      <abbr title={each.kind}>{LETTERS[each.kind]}</abbr>
      <EntryName entry={entryOf(each)} withFolder />
    </div>
  );
  return (
    <>
      <IncompleteNotice answer={answer} />
      <div class={path === "" ? "split unasked" : "split"}>
        <section class="listing">
          <List
            label="Changes"
            shortcut="l"
            items={changes}
            identity={[base, node.id, area, search].join()}
            rowHeight={30}
            row={row}
            selected={selected}
            onOpen={(each) => go({ ...route, path: each.path })}
            onMove={(each) => isNarrow() || go({ ...route, path: each.path }, "replace")}
          >
            <Blank answer={answer}>
              {answer.items.length > 0 ? (
                <Notice icon="search" title={`No changed path holds ${quoted(search)}`} />
              ) : (
                answer.gaps.length === 0 && <Notice icon="changes" title={`No changes to the ${area}`} />
              )}
            </Blank>
          </List>
          <footer aria-busy={!answer.done}>
            {!answer.done && <span class="spinner" />}
            {counted(changes.length, "change")}
            <Counts {...counts} />
          </footer>
        </section>
        {change && (
          <section class="pane" aria-label="Difference">
            <ChangeView key={[base, node.id, area, change.path].join()} route={route} base={base} change={change} />
          </section>
        )}
        {!change && path !== "" && answer.done && (
          <section class="pane" aria-label="Difference">
            <Notice
              icon="changes"
              title={`${quoted(path)} ${isWhole ? "did not change here" : "is not among these changes"}`}
            >
              <p>
                {isWhole ? "It is the same on both sides, or is on neither." : "Not all changes can be listed."}
              </p>
              <Button onClick={() => go({ ...atTab(route, "files"), path })}>Show in files</Button>
              <BackToList route={route} />
            </Notice>
          </section>
        )}
      </div>
    </>
  );
}

export function Changes({ node, route }: TabProps): VNode {
  const graph = useContext(GraphContext);
  const { against, search } = route;
  const [only, second] = against === "" ? [] : graph.matching(against);
  const named = against === NOTHING ? null : second ? undefined : only?.id;
  // A snapshot does not differ from itself, so its own layer is shown while it is the one compared with.
  const base = against === "" || named === node.id ? node.parent : named;
  return (
    <>
      <div class="toolbar">
        <AreaChoice route={route} />
        <BasePicker node={node} route={route} base={base ?? null} />
        <SearchBox
          label="Filter by path"
          shortcut="/"
          value={search}
          onChange={(text) => go({ ...route, path: "", search: text }, "replace")}
        />
      </div>
      {base === null && graph.about.base && (
        <Banner>
          Without the base, only the files and folders with new content can be listed, and all of them as added.
        </Banner>
      )}
      {base === undefined ? (
        <Notice icon="search" title="Nothing to compare with">
          <p>The link names {quoted(against)}, which is not one snapshot here. Choose another above.</p>
        </Notice>
      ) : (
        <ChangeList node={node} route={route} base={base} />
      )}
    </>
  );
}
