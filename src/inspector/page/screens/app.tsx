/** Which image or store is open, and how another is chosen. */
import type { VNode } from "preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { escaped } from "../../../display/text.js";
import type { Served } from "../../protocol.js";
import { SourceContext } from "../answers.js";
import { Button } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { SERVED_STORE } from "../sources/server.js";
import type { Source } from "../sources/source.js";
import { imageSource } from "../sources/workers.js";
import { Welcome } from "./welcome.js";
import { Workbench } from "./workbench.js";

interface Opened {
  subject: Served;
  connect(): Source;
  /** The address to return to. */
  hash?: string;
}

function served(): Opened | undefined {
  const told = document.documentElement.dataset.served;
  if (told === undefined) return undefined;
  const subject: Served = JSON.parse(decodeURIComponent(told));
  if (subject.kind === "store") return { subject, connect: () => SERVED_STORE };
  return { subject, connect: () => imageSource({ url: new URL("image", location.href).href, size: subject.size }) };
}

export function App(): VNode {
  const [home] = useState(served);
  const [opened, setOpened] = useState(home);
  /** What the server offers, or on a page without one, the last image that could be opened. */
  const [earlier, setEarlier] = useState<Opened | undefined>(undefined);
  const shown = useRef<Opened | undefined>(undefined);
  const [isDragging, setDragging] = useState(false);
  const picker = useRef<HTMLInputElement>(null);
  const source = useMemo(() => opened?.connect(), [opened]);
  useEffect(() => {
    if (opened?.hash) location.replace(opened.hash);
    return () => source?.close();
  }, [source]);

  const open = (file: File | undefined): void => {
    if (!file) return;
    const canReturn = home ? opened?.subject === home.subject : opened === shown.current;
    if (opened && canReturn) setEarlier({ ...opened, hash: location.hash });
    setOpened({ subject: { kind: "image", name: file.name, size: file.size }, connect: () => imageSource(file) });
  };
  const goBack = (): void => {
    setOpened(earlier);
    setEarlier(undefined);
  };
  const back = earlier && (
    <Button icon="back" onClick={goBack}>
      Back to {earlier.subject.kind === "store" ? "the store" : escaped(earlier.subject.name)}
    </Button>
  );
  const onDrag = (event: DragEvent): void => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    setDragging(event.type === "dragleave" ? event.relatedTarget !== null : event.type !== "drop");
    if (event.type === "drop") open(event.dataTransfer.files[0]);
  };
  const choose = (): void => picker.current?.click();

  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: a button does the same as a drop
    <div class="app" onDragEnter={onDrag} onDragOver={onDrag} onDragLeave={onDrag} onDrop={onDrag}>
      {opened && source ? (
        <SourceContext.Provider key={opened} value={source}>
          <Workbench
            subject={opened.subject}
            back={back}
            onChoose={choose}
            onCancel={goBack}
            onShown={() => (shown.current = opened)}
          />
        </SourceContext.Provider>
      ) : (
        <Welcome onChoose={choose} />
      )}
      {isDragging && (
        <div class="drop">
          <Icon name="open" />
          Drop the image to open it
        </div>
      )}
      <input
        ref={picker}
        type="file"
        hidden
        onChange={({ currentTarget: input }) => {
          open(input.files?.[0]);
          // Otherwise, choosing the same file again would not fire a change event.
          input.value = "";
        }}
      />
    </div>
  );
}
