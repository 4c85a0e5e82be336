import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandLine, project, short } from "../cli/run.js";
import { noise } from "../support/bytes.js";
import { environmentOf } from "../support/minio.js";
import { scratch, write } from "../support/sandbox.js";
import { FAULTS } from "./proxy.js";
import { newSite, useMinio } from "./support.js";

useMinio();

test("one host pushes, and another reads, pulls, tags, removes and collects", async () => {
  const { url, minio } = await newSite();
  const { ws, store, base, varve: local } = await project();
  const varve = local.with(minio.env);
  expect(varve.run("push", "base", url)).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/^Pushed base/),
    stderr: "",
  });
  write(ws.path, { "a.txt": "two\n" });
  const second = await ws.snapshot({ name: "second" });
  expect(varve.json("push", "@", url, "--tag", "latest", "--expect", "none")).toMatchObject({
    id: second.id,
    tag: "latest",
  });

  const root = scratch();
  const other = commandLine(root, root, minio.env);
  expect(other.ok("remote", "list", url)).toMatch(/^base .*\nsecond .* latest\n$/);
  expect(other.ok("tree", "--remote", url)).toMatch(/second .*\[tag latest\]/);
  expect(other.ok("ls", "latest", "--remote", url)).toBe("a.txt\n");
  expect(other.ok("diff", "-p", short(base), "latest", "--remote", url)).toContain("-one\n+two\n");
  expect(other.ok("verify", "--full", "--remote", url)).toContain("No problems");
  expect(other.fails(1, "pull", url, "lastest")).toContain("varve remote list");
  expect(existsSync(join(root, "store"))).toBe(false);
  expect(other.ok("pull", url, "latest")).toContain(`varve fork ${short(second)}`);

  expect(other.fails(1, "remote", "rm", url, "latest")).toContain("varve remote untag");
  expect(other.fails(1, "remote", "tag", url, "latest", base.id, "--expect", base.id)).toContain("REMOTE_CONFLICT");
  other.ok("remote", "untag", url, "latest");
  other.ok("remote", "rm", url, short(second));
  expect(other.json("remote", "gc", url, "--grace", "0s")).toMatchObject({ packsDeleted: 1 });

  const wrong = varve.with({ AWS_SECRET_ACCESS_KEY: "wrong-secret" }).run("--json", "push", "@", url);
  expect(JSON.parse(wrong.stdout).error.details.reason).toBe("credentials");
  expect(wrong.stdout + wrong.stderr).not.toContain("wrong-secret");
  for (const directory of [store.path, join(root, "store")]) {
    for (const entry of readdirSync(directory, { recursive: true, withFileTypes: true }).filter((each) =>
      each.isFile(),
    ))
      for (const secret of Object.values(minio.options.credentials))
        expect(readFileSync(join(entry.parentPath, entry.name)).includes(secret)).toBe(false);
  }
});

test("--single-writer lets a push through where conditions are ignored", async () => {
  const site = await newSite();
  const { proxy } = await site.proxied();
  proxy.inject(/^PUT/, FAULTS.ignoredConditions, { times: Number.POSITIVE_INFINITY });
  const { base, varve } = await project();
  const push = (...flags) =>
    varve.with(environmentOf(proxy.options)).start("push", "base", site.url, ...flags).ended;
  expect(await push()).toMatchObject({ status: 1, stderr: expect.stringContaining("--single-writer") });
  expect((await push("--single-writer")).status).toBe(0);
  await site.expectWhole(base);
});

test("remote gc --thorough rewrites a pack with little garbage", async () => {
  const site = await newSite();
  const { ws, varve: local } = await project({ live: noise(900_000), secret: noise(64, "secret") });
  const varve = local.with(site.minio.env);
  const { id } = varve.json("push", "base", site.url);
  write(ws.path, { secret: "" });
  varve.ok("push", (await ws.snapshot()).id, site.url);
  varve.ok("remote", "rm", site.url, id);
  const gc = (...flags) => varve.json("remote", "gc", site.url, "--grace", "0s", ...flags);
  expect(gc().packsRewritten).toBe(0);
  expect(gc("--thorough").packsRewritten).toBeGreaterThan(0);
});

test("Ctrl-C ends a read from a server that does not answer", async () => {
  const site = await newSite();
  const { proxy } = await site.proxied();
  const held = proxy.hold(/./);
  const { child, ended } = commandLine(scratch(), undefined, environmentOf(proxy.options)).start(
    "cat",
    "latest",
    "a",
    "--remote",
    site.url,
  );
  await held;
  child.kill("SIGINT");
  expect((await ended).status).toBe(130);
});

test("a command that has no use for a remote loads nothing of it", async () => {
  const { root, varve } = await project();
  write(root, {
    "hook.cjs": `
      const compile = require.extensions[".js"];
      require.extensions[".js"] = (module, path) => {
        if (/@aws-sdk|dist.s3/.test(path)) throw new Error("loaded");
        compile(module, path);
      };`,
  });
  const watched = varve.with({
    ...(await newSite()).minio.env,
    NODE_OPTIONS: `--require=${join(root, "hook.cjs")}`,
  });
  watched.ok("tree");
  expect(watched.fails(1, "tree", "--remote", "s3://varve/none")).toContain("loaded");
});
