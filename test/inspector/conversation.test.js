import { it } from "vitest";
import { hookedProject } from "../hooks/support.js";
import { fromServer } from "./support.js";

it("lists an agent's checkpoints as its conversation, and finds a turn by its prompt", async (context) => {
  const { root, turn, fire, varve } = hookedProject();
  await turn("Write <b>tests</b>", { "new.test.js": "it works" });
  await fire("UserPromptSubmit", { prompt: "Tidy up" });
  varve.ok("edit", "@", "--name", "good");
  const inspector = await fromServer(context, root);
  const first = ['"Write <b>tests</b>"', "↳ Bash", "↳ end of turn"];
  await inspector.lists("Snapshots", [varve.json("log").at(-1).id.slice(0, 8), ...first, "good"]);

  await inspector.page.getByLabel("Filter by name, id or label").fill("write <b>");
  await inspector.lists("Snapshots", first);
  await inspector.lists("Snapshots", ["claude", "claude", "claude"], ".muted > span");
  await inspector.pick("Snapshots", "↳ Bash");
  await inspector.shows("new.test.js");
});
