/** edit, default and template: commands that name snapshots or point at them. */

import type { Command } from "commander";
import { mention, quoted, shown } from "../../display/text.js";
import type { Pairs } from "../../index.js";
import { editPairs, list } from "../arguments.js";
import { byDefault, define } from "../define.js";
import { describeSnapshot, mentionId } from "../describe.js";
import { UsageError, withHint } from "../failure.js";
import type { Session } from "../session.js";
import { labelOption } from "../settings.js";
import { table } from "../terminal/table.js";
import { warnOfSharedName } from "../warnings.js";

interface EditFlags {
  name?: string;
  description?: string;
  label?: Pairs;
  dropLabel?: string[];
}

async function edit(session: Session, ref: string, flags: EditFlags): Promise<void> {
  const { snapshots } = await session.store();
  const old = await session.lookup(ref);
  const [name, description] = [flags.name, flags.description].map((text) => (text === "" ? null : text));
  const change = { name, description, labels: editPairs(old.labels, flags.label, flags.dropLabel) };
  const isEdited = Object.values(change).some((value) => value !== undefined);
  const snapshot = isEdited ? await snapshots.update(old.id, change) : old;
  session.out.result(snapshot, await describeSnapshot(snapshots, snapshot));
  if (name) await warnOfSharedName(session, name);
}

async function selectDefault(session: Session, ref: string | undefined, clear = false): Promise<void> {
  if (clear && ref !== undefined) throw new UsageError("Give a snapshot or --clear, not both.");
  const workspace = await session.workspace();
  const info = clear || ref !== undefined ? await workspace.setDefault(ref ?? null) : await workspace.info();
  const selected = await mentionId((await session.store()).snapshots, info.default, "");
  const name = quoted(info.name);
  session.out.result(info, [
    selected ? `The default of ${name} is ${selected}.` : `${name} has no default, so a cleanup empties it.`,
  ]);
}

async function listTemplates(session: Session): Promise<void> {
  const store = await session.store();
  const templates = await store.templates.list();
  const rows: string[][] = [];
  for (const { name, snapshot } of templates) rows.push([shown(name), await mentionId(store.snapshots, snapshot)]);
  session.out.result(templates, rows.length > 0 ? table(rows) : ["There are no templates."]);
}

function addTemplate(program: Command, session: Session): void {
  const group = define(
    program,
    "template",
    `list, set and remove templates
    A template is a store-wide name for a snapshot: a base to fork from.
    It also protects the snapshot from removal.`,
    { "template set node-20 @": "", "fork node-20 --to ../job-7": "from anywhere", "template rm node-20": "" },
  );
  define(group, "list", "list the templates", { "template list": "" })
    .alias("ls")
    .action(() => listTemplates(session));
  define(group, "set <name> [ref]", "point a template at a snapshot, by default the active one", {
    "template set node-20 after-setup": "",
  }).action(async (name: string, ref: string | undefined) => {
    const snapshot = await session.lookup(ref ?? "@");
    const template = await (await session.store()).templates.set(name, snapshot.id);
    session.out.result(template, [`The template ${quoted(name)} is ${mention(snapshot)}.`]);
  });
  define(group, "rm <name>", "remove a template, but keep its snapshot", { "template rm node-20": "" })
    .alias("remove")
    .action(async (name: string) => {
      const template = await (await session.store()).templates.remove(name).catch((error) => {
        throw withHint(
          error,
          error.code === "SNAPSHOT_NOT_FOUND" ? '"varve template list" shows them.' : undefined,
        );
      });
      session.out.result(template, [`Removed the template ${quoted(name)}. Its snapshot stays.`]);
    });
  byDefault(group, () => listTemplates(session));
}

export function addEdit(program: Command, session: Session): void {
  define(program, "edit <ref>", "change a snapshot's name, description or labels\nWith no options, shows them.", {
    "edit @ --name green -m 'all tests pass'": "",
    "edit green -l keep=yes --drop-label run": "",
  })
    .option("--name <name>", 'set the name; "" clears it')
    .option("-m, --description <text>", 'set the description; "" clears it')
    .addOption(labelOption())
    .option("--drop-label <key>", "remove a label (repeatable)", list)
    .action((ref: string, flags: EditFlags) => edit(session, ref, flags));

  define(program, "default [ref]", "show or set the snapshot that cleanup reverts to", {
    "default after-setup": "",
    "default --clear": "cleanup then empties the workspace",
  })
    .option("--clear", "unset the default snapshot")
    .action((ref: string | undefined, flags: { clear?: boolean }) => selectDefault(session, ref, flags.clear));

  addTemplate(program, session);
}
