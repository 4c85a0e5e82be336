import { once } from "node:events";
import { type Command, InvalidArgumentError } from "commander";
import { escaped, shown } from "../../display/text.js";
import { openImage, VarveError } from "../../index.js";
import { count } from "../arguments.js";
import { define } from "../define.js";
import { withHint } from "../failure.js";
import type { Session } from "../session.js";
import { style } from "../terminal/style.js";

function port(text: string): number {
  if (count(text) > 65_535) throw new InvalidArgumentError("A port is at most 65535.");
  return count(text);
}

/** Rejects a file that is not an image. A damaged image is served, since the page can show its readable parts. */
async function checkedImage(session: Session, typed: string): Promise<string> {
  const file = session.hostPath(typed);
  try {
    await (await openImage(file, { key: session.key() })).close();
  } catch (error) {
    // The page asks for the key.
    if (error instanceof VarveError && error.details.reason === "missing-key") return file;
    if (error instanceof VarveError && error.details.errno === "ENOENT")
      throw withHint(
        error,
        'Name a file that "varve export" wrote, or run "varve inspect" alone for the snapshots in the store.',
      );
    if (!(error instanceof VarveError) || error.details.damage === undefined) throw error;
    session.out.warn(escaped(error.message));
  }
  return file;
}

async function inspect(session: Session, image: string | undefined, flags: { port?: number }): Promise<void> {
  const subject = image === undefined ? await session.store() : await checkedImage(session, image);
  const here = image === undefined ? await (await session.workspaceIfAny())?.info() : undefined;
  const { serveInspector } = await import("../../inspector/serve.js");
  const inspector = await serveInspector(subject, flags.port ?? 0, image === undefined ? undefined : session.key());
  try {
    const url = here?.active ? `${inspector.url}#/${here.active}` : inspector.url;
    session.out.result({ url }, [
      `Open this address to inspect ${shown(typeof subject === "string" ? subject : subject.path)}:`,
      `  ${style.cyan(url)}`,
      style.dim("Anyone on this machine who has the address can read every file. Ctrl-C stops the server."),
    ]);
    await session.out.flush();
    const { signal } = session.interrupts;
    if (!signal.aborted) await once(signal, "abort");
  } finally {
    await inspector.close();
  }
}

export function addInspect(program: Command, session: Session): void {
  define(
    program,
    "inspect [image]",
    `browse the store or an image in a web browser
    An image is a file of snapshots that "varve export" wrote.
    Serves a read-only page on localhost until you press Ctrl-C.`,
    {
      inspect: "the store",
      "inspect failed-run.varve": "",
      "inspect --port 7700": "for ssh -L 7700:127.0.0.1:7700",
    },
  )
    .option("-p, --port <number>", "listen on this port (default: any free one)", port)
    .action((image: string | undefined, flags: { port?: number }) => inspect(session, image, flags));
}
