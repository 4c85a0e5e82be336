import { join } from "node:path";
import { exportImage, openImage } from "varve";
import { expect, onTestFinished, test } from "vitest";
import { project } from "../cli/run.js";
import { refusal } from "../support/sandbox.js";

test("workspaces are listed by their labels", async () => {
  const { store, varve } = await project();
  await store.workspaces.create({ name: "a", labels: { team: "x", job: "1" } });
  await store.workspaces.create({ name: "b", labels: { team: "x" } });
  const names = async (labels) => (await store.workspaces.list({ labels })).map(({ name }) => name);
  expect(await names({ team: "x" })).toEqual(["a", "b"]);
  expect(await names({ team: "x", job: "1" })).toEqual(["a"]);
  expect(await names({ team: "y" })).toEqual([]);
  expect(varve.json("workspace", "list", "-l", "job=1")).toMatchObject([{ name: "a" }]);
  await refusal(store.workspaces.list({ label: {} }), "INVALID_ARGUMENT");
});

test("a listing that takes no filter refuses one", async () => {
  const { store } = await project();
  await refusal(store.snapshots.tree({ workspace: "main" }), "INVALID_ARGUMENT");
  await refusal(store.templates.list({ name: "x" }), "INVALID_ARGUMENT");
});

test("an image knows a workspace by its id, and refuses a name", async () => {
  const { root, store, ws } = await project();
  await exportImage(store, "base", join(root, "image"));
  const image = await openImage(join(root, "image"));
  onTestFinished(() => image.close());
  expect(await image.snapshots.list({ workspace: ws.id })).toHaveLength(1);
  await refusal(image.snapshots.list({ workspace: "main" }), "WORKSPACE_NOT_FOUND");
});
