import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { bytes, counted, escaped } from "../../../display/text.js";
import type { Problem } from "../../../index.js";
import type { Progress, Served } from "../../protocol.js";
import { useAnswer } from "../answers.js";
import { LayerChip } from "../parts/badges.js";
import { Button, Dialog } from "../parts/controls.js";
import { InParts } from "../parts/in-parts.js";
import { Banner, FailureNotice, Meter, Notice } from "../parts/notices.js";
import { atTab, hrefOf, type Route } from "../route.js";

function progressText({ done, total }: Progress = { done: 0, total: null }): string {
  return total ? `${Math.floor((100 * done) / total)}%` : bytes(done);
}

function Problems({ problems, route, onLeave }: { problems: Problem[]; route: Route; onLeave(): void }): VNode {
  return (
    <div class="problems">
      <InParts items={problems} step={200}>
        {({ snapshot, area, path, message }) => (
          <div class="problem">
            {snapshot !== null && (
              <div>
                <LayerChip id={snapshot} />
                <a
                  href={hrefOf({ ...atTab(route, "files"), snapshot, area: area ?? "files", path: path ?? "" })}
                  onClick={onLeave}
                >
                  {area === "state" && "state: "}
                  {escaped(path || "/")}
                </a>
              </div>
            )}
            <p class="muted">{escaped(message)}</p>
          </div>
        )}
      </InParts>
    </div>
  );
}

/** The Verify button and its dialog. Verification continues while the dialog is closed. */
export function Verify({ route, kind }: { route: Route; kind: Served["kind"] }): VNode {
  const [isOpen, setOpen] = useState(false);
  const [run, setRun] = useState(0);
  const { items: problems, progress, error, done } = useAnswer("verify", run > 0 ? { run } : undefined);
  const close = (): void => setOpen(false);
  const open = (): void => {
    setRun(run || 1);
    setOpen(true);
  };
  const cancel = (): void => {
    setRun(0);
    close();
  };
  const isWhole = done && !error && problems.length === 0;
  const verdict = isWhole ? "Verified" : error ? "Not verified" : counted(problems.length, "problem");
  return (
    <>
      <Button
        icon={done && !isWhole ? "warning" : "shield"}
        tone={done ? (isWhole ? "good" : "bad") : undefined}
        label="Read and check every byte"
        shortcut="v"
        onClick={open}
      >
        {run === 0 ? "Verify" : done ? verdict : `Verifying ${progressText(progress)}`}
      </Button>
      {isOpen && (
        <Dialog title={`Verify the ${kind}`} onClose={close}>
          {!done ? (
            <Notice icon="layers" title={`Checking every byte: ${progressText(progress)}`}>
              <Meter label="Verifying" progress={progress} />
              <p>You can close this, and look around meanwhile.</p>
            </Notice>
          ) : error ? (
            <FailureNotice error={error} />
          ) : isWhole ? (
            <Notice icon="shield" title="No problems found">
              <p>Every byte was read, and matches its hash.</p>
            </Notice>
          ) : (
            <>
              <Banner tone="warn">Found {verdict}. At most 100 paths are named for each snapshot and area.</Banner>
              <Problems problems={problems} route={route} onLeave={close} />
            </>
          )}
          <footer>
            {done ? (
              <Button onClick={() => setRun(run + 1)}>Verify again</Button>
            ) : (
              <Button onClick={cancel}>Cancel</Button>
            )}
          </footer>
        </Dialog>
      )}
    </>
  );
}
