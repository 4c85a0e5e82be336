/** Which image or store is open, and how another is chosen. */
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Served } from "../../protocol.js";
import { SourceContext } from "../answers.js";
import { Icon } from "../parts/icon.js";
import { SERVED_STORE } from "../sources/server.js";
import type { Source } from "../sources/source.js";
import { imageSource } from "../sources/workers.js";
import { Welcome } from "./welcome.js";
import { Workbench } from "./workbench.js";

interface Opened {
  subject: Served;
  source: Source;
}

function served(): Opened | undefined {
  const told = document.documentElement.dataset.served;
  if (told === undefined) return undefined;
  const subject: Served = JSON.parse(decodeURIComponent(told));
  if (subject.kind === "store") return { subject, source: SERVED_STORE };
  return { subject, source: imageSource({ url: new URL("image", location.href).href, size: subject.size }) };
}

export function App(): VNode {
  const [opened, setOpened] = useState(served);
  const [isDragging, setDragging] = useState(false);
  const picker = useRef<HTMLInputElement>(null);
  useEffect(() => () => opened?.source.close(), [opened]);

  const open = (file: File | undefined): void => {
    if (file)
      setOpened({ subject: { kind: "image", name: file.name, size: file.size }, source: imageSource(file) });
  };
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
      {opened ? (
        <SourceContext.Provider key={opened} value={opened.source}>
          <Workbench subject={opened.subject} onChoose={choose} onCancel={() => setOpened(undefined)} />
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
