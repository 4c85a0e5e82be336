import { expect, test } from "vitest";
import { summary } from "../support/sandbox.js";
import { imported, member, newStore, tarOf } from "./support.js";

test("an ACL that the mode overrides is reported by a fork, and is not taken for a change", async () => {
  const owner = { uid: `${process.getuid()}`, gid: `${process.getgid()}` };
  const pax = { ...owner, "SCHILY.acl.access": "user::rwx,user:7:r--,group::r--,mask::r--,other::---" };
  const store = await newStore();
  const { top } = await imported(store, tarOf(member("f", "data", { mode: 0o640, pax })));
  const ws = await store.workspaces.create({ from: top.id });
  expect(await ws.unapplied()).toEqual([{ path: "f", area: "files", fields: ["xattrs"] }]);
  expect(await summary(ws.changes({ rescan: true }))).toEqual([]);
});
