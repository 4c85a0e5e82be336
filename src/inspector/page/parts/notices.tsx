/** Notices for loading, empty and failed states. */
import type { ComponentChildren, VNode } from "preact";
import { counted, escaped, number } from "../../../display/text.js";
import type { Failure, Progress } from "../../protocol.js";
import { type Answer, MAX_ITEMS } from "../answers.js";
import { Icon, type IconName } from "./icon.js";
import { InParts } from "./in-parts.js";

const MAX_GAPS_NAMED = 20;

interface NoticeProps {
  icon: IconName;
  title: string;
  children?: ComponentChildren;
}

export function Notice({ icon, title, children }: NoticeProps): VNode {
  return (
    <div class="notice" role={icon === "warning" ? "alert" : "status"}>
      <Icon name={icon} />
      <h3>{title}</h3>
      {children}
    </div>
  );
}

function wordingOf({ code, message, details }: Failure): [icon: IconName, title: string, text: string] {
  if (code === "PATH_NOT_FOUND") return ["search", "Not in this snapshot", message];
  if (details.reason === "thin-image") return ["layers", "Not in this image", message];
  if (code !== "INVALID_IMAGE" || !details.damage) return ["warning", "This cannot be read", message];
  const text = `The cause: ${details.damage}. What is undamaged can still be read, and Verify lists what is not.`;
  return ["warning", "This part of the image is damaged", text];
}

export function FailureNotice({ error, children }: { error: Failure; children?: ComponentChildren }): VNode {
  const [icon, title, text] = wordingOf(error);
  return (
    <Notice icon={icon} title={title}>
      <p>{escaped(text)}</p>
      {children}
    </Notice>
  );
}

/** It fades in late, so that a quick answer does not flicker. */
export function Waiting({ children = "Reading…" }: { children?: ComponentChildren }): VNode {
  return (
    <div class="notice waiting" role="status">
      <span class="spinner" />
      {children}
    </div>
  );
}

/** Explains why an answer has no items. `children` are shown if the answer is complete and empty. */
export function Blank({
  answer,
  children,
}: {
  answer: Answer<unknown>;
  children?: ComponentChildren;
}): ComponentChildren {
  if (answer.error) return <FailureNotice error={answer.error} />;
  return answer.done ? children : <Waiting />;
}

export function Banner({ tone = "", children }: { tone?: "" | "warn"; children: ComponentChildren }): VNode {
  return (
    <div class={`banner ${tone}`} role="note">
      <Icon name={tone === "warn" ? "warning" : "details"} />
      <div>{children}</div>
    </div>
  );
}

/** Says what a partial answer lacks. */
export function IncompleteNotice({ answer }: { answer: Answer<unknown> }): VNode {
  const { items, error, isCut } = answer;
  const gaps = answer.gaps.filter(({ isUncompared }) => !isUncompared);
  const uncompared = answer.gaps.filter(({ isUncompared }) => isUncompared);
  return (
    <>
      {error && items.length > 0 && <Banner tone="warn">The list is not complete. {escaped(error.message)}</Banner>}
      {isCut && <Banner>The list ends after about {number(MAX_ITEMS)} entries.</Banner>}
      {uncompared.length > 0 && (
        <Banner>
          <details>
            <summary>
              Only the base can tell whether {counted(uncompared.length, "path")} without content changed, such as
              links and empty files.
            </summary>
            <InParts items={uncompared} step={MAX_GAPS_NAMED}>
              {({ path }) => (
                <p>
                  <code>{escaped(path)}</code>
                </p>
              )}
            </InParts>
          </details>
        </Banner>
      )}
      {gaps.length > 0 && (
        <Banner tone="warn">
          <details>
            <summary>What is in {counted(gaps.length, "folder")} cannot be read, and is left out.</summary>
            {gaps.slice(0, MAX_GAPS_NAMED).map(({ path, message }) => (
              <p key={path}>
                <code>{escaped(path)}/</code> {escaped(message)}
              </p>
            ))}
          </details>
        </Banner>
      )}
    </>
  );
}

export function Meter({ progress, label }: { progress: Progress | undefined; label: string }): VNode {
  if (!progress?.total) return <progress key="unknown" aria-label={label} />;
  return <progress aria-label={label} value={progress.done} max={progress.total} />;
}
