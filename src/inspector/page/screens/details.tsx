import type { ComponentChildren, VNode } from "preact";
import { bytes, counted, escaped, localTime } from "../../../display/text.js";
import type { Area, SkippedPath } from "../../../index.js";
import { Counts, LayerChip } from "../parts/badges.js";
import { InParts } from "../parts/in-parts.js";
import { atTab, hrefOf, type Route } from "../route.js";
import { visible } from "../text.js";
import type { TabProps } from "./snapshot.js";

const REASONS: Record<SkippedPath["reason"], string> = {
  socket: "A socket",
  mount: "Another mount",
  store: "The store itself",
  "too-large": "Larger than the limit",
};

type Fact = [term: string, value: ComponentChildren];

function Facts({ title, facts, isCode }: { title: string; facts: Fact[]; isCode?: boolean }): VNode {
  return (
    <section class={isCode ? "card pairs" : "card"} aria-label={title}>
      <h2>{title}</h2>
      {facts.length === 0 && <p class="faint">None</p>}
      <InParts items={facts} step={100}>
        {([term, value]) => (
          <dl>
            <dt>{escaped(term)}</dt>
            <dd>{typeof value === "string" ? visible(value) : value}</dd>
          </dl>
        )}
      </InParts>
    </section>
  );
}

function Listing({ title, text }: { title: string; text: string }): VNode {
  return (
    <section class="card" aria-label={title}>
      <h2>{title}</h2>
      {text === "" ? <p class="faint">None</p> : <pre>{visible(text)}</pre>}
    </section>
  );
}

function StatCard(props: { label: string; note: string; to: Route; children: ComponentChildren }): VNode {
  return (
    <a class="card figure" href={hrefOf(props.to)}>
      <span class="muted">{props.label}</span>
      <strong>{props.children}</strong>
      <span class="muted">{props.note}</span>
    </a>
  );
}

const located = ({ path, area }: { path: string; area: Area }): string =>
  area === "state" ? `state: ${path}` : path;

export function Details({ node, route }: TabProps): VNode {
  const { stats } = node;
  const to = (tab: Route["tab"], area: Area = "files"): Route => ({ ...atTab(route, tab), area });
  const chips = (ids: string[]): ComponentChildren =>
    ids.length === 0 ? (
      "None"
    ) : (
      <InParts items={ids} step={50}>
        {(id) => <LayerChip id={id} to={route} />}
      </InParts>
    );
  const facts: Fact[] = [
    ["Description", node.description ?? "None"],
    ["Id", <code key="id">{node.id}</code>],
    ["Digest", <code key="digest">{node.digest}</code>],
    ["Taken", `${localTime(node.createdAt)} (${node.createdAt})`],
    ["By workspace", node.workspace === null ? "None" : <code key="workspace">{node.workspace}</code>],
    ["Parent", chips(node.parent === null ? [] : [node.parent])],
    ["Children", chips(node.children)],
    ["File size limit", node.maxFileSize === null ? "None" : bytes(node.maxFileSize)],
    ["Trusted", node.trusted ? "Yes" : "No: a checkout leaves out its setuid bits, file capabilities and devices"],
  ];
  const omissions: Fact[] = [
    ...node.skipped.map((each): Fact => [located(each), REASONS[each.reason]]),
    ...node.unstable.map((each): Fact => [located(each), "Changed while it was read, and is stored as read"]),
  ];
  return (
    <div class="details" key={node.id}>
      <div class="cards">
        <StatCard
          label="Files"
          note={`${counted(stats.files, "file")} among ${counted(stats.entries, "path")}`}
          to={to("files")}
        >
          {bytes(stats.bytes)}
        </StatCard>
        <StatCard label="State" note="Saved beside the files" to={to("files", "state")}>
          {bytes(stats.stateBytes)}
        </StatCard>
        <StatCard label="Layer" note={`${bytes(stats.changedBytes)} of new content`} to={to("changes")}>
          {stats.added + stats.modified + stats.deleted > 0 ? <Counts {...stats} /> : "No changes"}
        </StatCard>
      </div>
      <Facts title="Snapshot" facts={facts} />
      <div class="cards">
        <Facts title="Labels" facts={Object.entries(node.labels)} isCode />
        <Facts title="Compat" facts={Object.entries(node.compat)} isCode />
      </div>
      <Facts title="Skipped and unstable paths" facts={omissions} isCode />
      <div class="cards">
        <Listing title="Excludes" text={node.exclude.join("\n")} />
        <Listing title="Config" text={node.config === null ? "" : JSON.stringify(node.config, null, 2)} />
      </div>
    </div>
  );
}
