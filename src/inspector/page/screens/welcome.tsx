/** The page while nothing is open. */
import type { ComponentChildren, VNode } from "preact";
import { escaped } from "../../../display/text.js";
import type { Failure, Progress } from "../../protocol.js";
import { Button } from "../parts/controls.js";
import { Meter, Notice } from "../parts/notices.js";

function Stage({ children }: { children: ComponentChildren }): VNode {
  return (
    <main class="welcome">
      <span class="logo" />
      <h1>varve inspector</h1>
      <p class="muted">See the snapshots, layers and files in an image.</p>
      <div class="stage">{children}</div>
      <p class="faint">
        The file is read in place, by this page alone. Nothing is uploaded, and no network is needed.
      </p>
    </main>
  );
}

interface WelcomeProps {
  /** What could not be opened. */
  failed?: { name: string; error: Failure };
  /** A button that returns to what was open before. */
  back?: VNode;
  onChoose(): void;
}

const FOREIGN =
  "It is not a varve image, which is the kind of file that varve export writes. To look into a tar, a zip or an OCI image, import it into a store.";

export function Welcome({ failed, back, onChoose }: WelcomeProps): VNode {
  const button = (
    <Button tone="primary" shortcut="o" onClick={onChoose}>
      {failed ? "Choose another file…" : "Choose a file…"}
    </Button>
  );
  return (
    <Stage>
      {failed ? (
        <Notice icon="warning" title={`Cannot open ${escaped(failed.name)}`}>
          <p>{failed.error.details.reason === "foreign" ? FOREIGN : escaped(failed.error.message)}</p>
          {button}
          {back}
        </Notice>
      ) : (
        <Notice icon="open" title="Drop a varve image here">
          <p>
            Make one with <code>varve export SNAPSHOT -o run.varve</code>
          </p>
          {button}
        </Notice>
      )}
    </Stage>
  );
}

export function Opening(props: { name: string; progress: Progress | undefined; onCancel(): void }): VNode {
  return (
    <div class="waiting">
      <Stage>
        <Notice icon="layers" title={`Opening ${escaped(props.name)}`}>
          <Meter label="Opening" progress={props.progress} />
          <Button onClick={props.onCancel}>Cancel</Button>
        </Notice>
      </Stage>
    </div>
  );
}
