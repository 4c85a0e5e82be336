/** The page while nothing is open. */
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { escaped } from "../../../display/text.js";
import type { Failure, Progress } from "../../protocol.js";
import { Button } from "../parts/controls.js";
import { Meter, Notice } from "../parts/notices.js";

const MAX_KEY_FILE_BYTES = 64 * 1024;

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

export function isAboutKey({ details }: Failure): boolean {
  return /^(missing|wrong|mistyped)-key$/.test(details.reason ?? "") || details.argument === "The key";
}

interface LockedProps extends Pick<WelcomeProps, "back" | "onChoose"> {
  name: string;
  error: Failure;
  onKey(key: string): void;
}

/** Asks for an encrypted image's key. The key stays in this page's memory, and is neither saved nor sent. */
export function Locked({ name, error, back, onKey, onChoose }: LockedProps): VNode {
  const [field, picker] = [useRef<HTMLInputElement>(null), useRef<HTMLInputElement>(null)];
  useEffect(() => field.current?.focus(), []);
  const submit = (): void => void (field.current?.value && onKey(field.current.value));
  return (
    <Stage>
      <Notice icon="shield" title={`${escaped(name)} is encrypted`}>
        <p role="status">
          {error.details.reason === "missing-key" ? "Enter its key or passphrase." : error.message}
        </p>
        <label class="search key">
          <input
            ref={field}
            type="password"
            autocomplete="off"
            placeholder="Key or passphrase"
            aria-label="Key or passphrase"
            onKeyDown={(event) => event.key === "Enter" && submit()}
          />
        </label>
        <div class="choices">
          <Button tone="primary" onClick={submit}>
            Open
          </Button>
          <Button onClick={() => picker.current?.click()}>Choose a key file…</Button>
          <Button onClick={onChoose}>Choose another image…</Button>
        </div>
        {back}
        <input
          ref={picker}
          type="file"
          aria-label="Key file"
          hidden
          onChange={({ currentTarget }) =>
            currentTarget.files?.[0]?.slice(0, MAX_KEY_FILE_BYTES).text().then(onKey)
          }
        />
      </Notice>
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
