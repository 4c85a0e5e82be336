import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { exportImage } from "varve";
import { describe, expect, test } from "vitest";
import { noise } from "../support/bytes.js";
import { readDisk, readSnapshot, texts } from "../support/disk.js";
import { needsPrograms, needsRoot } from "../support/needs.js";
import { refusal, sandbox, scratch, write } from "../support/sandbox.js";
import {
  directory,
  fillWithEverything,
  hardLink,
  imported,
  MIB,
  member,
  newStore,
  refused,
  run,
  symlink,
  tarOf,
} from "./support.js";

const OCI = "application/vnd.oci.image";
const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
const blobAt = (root, { digest }) => join(root, "blobs", digest.replace(":", "/"));
const readJson = (path) => JSON.parse(fs.readFileSync(path));
const manifestIn = (root) => readJson(blobAt(root, readJson(join(root, "index.json")).manifests[0]));
const named = (descriptor, name) => ({ ...descriptor, annotations: { "org.opencontainers.image.ref.name": name } });
const skopeo = (...args) => run("skopeo", "--insecure-policy", "copy", ...args);

/** A layout made by hand. */
function newLayout() {
  const root = scratch();
  function blob(type, content) {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    write(root, { [`blobs/${digestOf(bytes).replace(":", "/")}`]: bytes });
    return { mediaType: `${OCI}.${type}`, digest: digestOf(bytes), size: bytes.length };
  }
  function image(tars, settings) {
    const rootfs = { type: "layers", diff_ids: tars.map(digestOf) };
    const config = blob("config.v1+json", { os: "linux", architecture: "amd64", rootfs, ...settings });
    const layers = tars.map((tar) => blob("layer.v1.tar+gzip", gzipSync(tar)));
    return blob("manifest.v1+json", { schemaVersion: 2, config, layers });
  }
  function list(...manifests) {
    write(root, {
      "oci-layout": '{"imageLayoutVersion":"1.0.0"}',
      "index.json": JSON.stringify({ schemaVersion: 2, manifests }),
    });
    return root;
  }
  return { blob, image, list };
}

function layoutOf(tars, settings) {
  const { image, list } = newLayout();
  return list(named(image(tars, settings), "latest"));
}

function needsPeers(context) {
  needsRoot(context);
  needsPrograms(context, "umoci", "skopeo");
}

function unpacked(layout, tag = "latest") {
  const bundle = join(scratch(), "bundle");
  run("umoci", "unpack", "--image", `${layout}:${tag}`, bundle);
  return readDisk(join(bundle, "rootfs"));
}

/** Three snapshots, with every kind of change between them. */
async function history() {
  const box = await sandbox({ "gone/deep/file": "x", "to-file/inner": "x", "to-directory": "x" });
  const at = (path) => join(box.ws.path, path);
  fillWithEverything(box.ws.path);
  const chain = [await box.ws.snapshot()];
  for (const path of ["gone", "to-file", "to-directory", "link"])
    fs.rmSync(at(path), { recursive: true, force: true });
  write(box.ws.path, { "to-file": "file", "to-directory/inner": "inner", "link/real": "was a symlink" });
  fs.linkSync(at("a.b"), at("zz-joins"));
  chain.push(await box.ws.snapshot());
  fs.rmSync(at("a/same"));
  fs.rmSync(at("z-long"));
  chain.push(await box.ws.snapshot());
  return { ...box, chain, top: chain[2].id, out: join(box.root, "out") };
}

describe("export", () => {
  test.for([{}, { squash: true }, { compression: "none" }])(
    "umoci unpacks the view: %j",
    async (options, context) => {
      needsPeers(context);
      const { store, ws, top, out } = await history();
      await exportImage(store, top, out, { format: "oci", directory: true, ...options });
      expect(manifestIn(out).layers).toHaveLength(options.squash ? 1 : 3);
      expect(unpacked(out)).toEqual(readDisk(ws.path));
    },
  );

  test.for(["gzip", "zstd"])(
    "skopeo copies the tar (%s), and the copy has every digest",
    async (compression, context) => {
      needsPrograms(context, "skopeo");
      const { store, chain, top, out } = await history();
      for (const to of [out, `${out}2`])
        await exportImage(store, top, to, { format: "oci", compression, tag: "v1" });
      expect(fs.readFileSync(out).equals(fs.readFileSync(`${out}2`))).toBe(true);
      skopeo(`oci-archive:${out}:v1`, `oci-archive:${out}.copy:v1`);
      const { format, snapshots } = await imported(await newStore(), `${out}.copy`);
      expect([format, ...snapshots.map(({ digest }) => digest)]).toEqual([
        "oci",
        ...chain.map(({ digest }) => digest),
      ]);
      expect(snapshots.map(({ parent }) => parent)).toEqual([null, snapshots[0].id, snapshots[1].id]);
    },
  );

  test("skopeo reads the tar as a Docker archive, by a name that Docker takes", async (context) => {
    needsPrograms(context, "skopeo");
    const { store, chain, top, out } = await history();
    await exportImage(store, top, out, { format: "oci" });
    expect(JSON.parse(run("skopeo", "inspect", `docker-archive:${out}`)).Layers).toHaveLength(3);
    await exportImage(store, top, out, { format: "oci", tag: "team/app:v1", force: true });
    skopeo(`docker-archive:${out}:team/app:v1`, `oci:${out}.copy:v1`);
    expect((await imported(await newStore(), `${out}.copy`)).top.digest).toBe(chain[2].digest);
  });

  test("a layer holds what changed, and the whole of a hard-link group that it touches", async (context) => {
    needsPrograms(context, "tar");
    const { store, top, out } = await history();
    await exportImage(store, top, out, { format: "oci", directory: true });
    const names = run("tar", "-tf", blobAt(out, manifestIn(out).layers[1])).toString();
    expect(names).toBe(
      "a/\na/same\na.b\n.wh.gone\nlink/\nlink/real\nto-directory/\nto-directory/inner\nto-file\nz-same\nzz-joins\n",
    );
  });

  test("the image's config comes back from a later snapshot of a fork", async () => {
    const [store, config] = [await newStore(), { Env: ["A=1"], Cmd: ["sh"] }];
    const { top } = await imported(store, layoutOf([tarOf(member("a"))], { config, architecture: "riscv64" }));
    const { id } = await (await store.workspaces.create({ from: top.id })).snapshot();
    async function exported(options) {
      const out = scratch();
      await exportImage(store, id, out, { format: "oci", directory: true, ...options });
      return readJson(blobAt(out, manifestIn(out).config));
    }
    expect(await exported()).toMatchObject({ config, architecture: "riscv64" });
    expect((await exported({ config: false })).config).toEqual({});
  });

  test("a whiteout's name is refused by name, and so is a directory that is not empty", async () => {
    const { store, ws } = await sandbox({ "d/.wh.x": "x" });
    const [{ id }, out] = [await ws.snapshot(), scratch()];
    const error = await refusal(exportImage(store, id, join(out, "x"), { format: "oci" }), "UNSUPPORTED");
    expect([error.details.path, fs.readdirSync(out)]).toEqual(["d/.wh.x", []]);
    await refusal(exportImage(store, id, ws.path, { format: "oci", directory: true }), "INVALID_ARGUMENT");
  });
});

describe("import", () => {
  test("an image built with umoci is the tree that umoci unpacks, also in Docker's media types", async (context) => {
    needsPeers(context);
    const root = scratch();
    const [layout, rootfs] = [join(root, "layout"), join(root, "bundle/rootfs")];
    const umoci = (command, ...args) => run("umoci", command, "--image", `${layout}:latest`, ...args);
    run("umoci", "init", "--layout", layout);
    umoci("new");
    expect((await imported(await newStore(), layout)).files).toEqual({});
    umoci("unpack", join(root, "bundle"));
    write(rootfs, { "d/e/f": "f", "keep/old": "old", one: "linked", "gone/x": "x" });
    fs.linkSync(join(rootfs, "one"), join(rootfs, "two"));
    umoci("repack", "--refresh-bundle", join(root, "bundle"));
    for (const path of ["d", "gone", "one"]) fs.rmSync(join(rootfs, path), { recursive: true });
    write(root, { "bundle/rootfs/d": "now a file", "extra/new": "new" });
    umoci("repack", join(root, "bundle"));
    umoci("insert", "--opaque", join(root, "extra"), "/keep");
    skopeo("--format=v2s2", `oci:${layout}:latest`, `oci:${layout}-docker:latest`);
    for (const from of [layout, `${layout}-docker`])
      expect((await imported(await newStore(), from)).files).toEqual(unpacked(layout));
  });

  test("whiteouts, hard links and symlinks of lower layers come out as umoci has them", async (context) => {
    needsPeers(context);
    const layout = layoutOf([
      tarOf(
        ...["usr", "usr/lib", "o", "o/sub", "w"].map((name) => directory(name)),
        ...["usr/lib/old", "o/old", "o/sub/old", "w/old", "m", "p"].map((name) => member(name, name)),
        ...[symlink("lib", "usr/lib"), symlink("abs", "/lib"), symlink("up", "../../usr"), hardLink("q", "p")],
      ),
      tarOf(
        ...[member("lib/one", "1"), member("abs/two", "2"), member("up/three", "3"), member("lib/.wh.old")],
        ...[member("o/sub/new", "new"), member("o/.wh..wh..opq"), member("w/new", "new"), member(".wh.w")],
        ...[hardLink("a", "m"), hardLink("z", "lib/one"), member(".wh.p"), member(".wh.never"), member("m/.wh.x")],
        // umoci would leave these with the time at which it removed their content.
        ...[directory("o/sub"), directory("w")],
      ),
      tarOf(member(".wh.a"), hardLink("n", "m"), directory("lib"), member("lib/own", "own")),
    ]);
    const store = await newStore();
    const { files, snapshots } = await imported(store, layout);
    expect(files).toEqual(unpacked(layout));
    expect((await readSnapshot(store, snapshots[1].id)).m.hardLink).toBe("a");
    expect(await store.verify()).toMatchObject({ ok: true });
  });

  test("of a compressed stream with its blobs first, the store keeps only the image", async (context) => {
    needsPrograms(context, "tar");
    const layout = layoutOf([tarOf(member("big", noise(5 * MIB, 1)))]);
    write(layout, { unrelated: noise(MIB, 2) });
    const store = await newStore();
    const tar = run("tar", "-czf", "-", "-C", layout, "blobs", "unrelated", "index.json", "oci-layout");
    expect((await imported(store, tar, { name: "top" })).top).toMatchObject({ name: "top", stats: { entries: 1 } });
    const packs = join(store.path, "packs");
    expect(fs.readdirSync(packs).reduce((sum, name) => sum + fs.statSync(join(packs, name)).size, 0)).toBeLessThan(
      5.1 * MIB,
    );
  });

  test("the image is picked by tag and by platform, through nested indexes", async () => {
    const { blob, image, list } = newLayout();
    const of = (architecture, variant) => ({
      ...image([tarOf(member("is", architecture + (variant ?? "")))]),
      platform: { os: "linux", architecture, variant },
    });
    const absent = { ...of("s390x"), digest: digestOf("not in the layout") };
    const index = (...manifests) => blob("index.v1+json", { schemaVersion: 2, manifests });
    const layout = list(
      named(index(absent, index(of("arm", "v6"), of("arm", "v7"), of("amd64"))), "many"),
      named(image([tarOf(member("is", "other"))]), "other"),
    );
    const store = await newStore();
    const picked = async (options) => texts((await imported(store, layout, options)).files).is;
    expect(await picked({ tag: "other" })).toBe("other");
    expect(await picked({ tag: "many", platform: "linux/amd64" })).toBe("amd64");
    expect(await picked({ platform: "linux/arm/v6" })).toBe("armv6");
    expect(await picked({ platform: "linux/arm" })).toBe("armv7");
    expect((await refused(store, layout, "INVALID_ARGUMENT", { platform: "linux/amd64" })).details.choices).toEqual(
      ["many", "other"],
    );
    await refused(store, layout, "INVALID_ARGUMENT", { tag: "none" });
    await refused(store, layout, "INVALID_ARGUMENT", { platform: "plan9/386" });
  });

  test("importing an image again adds nothing, and another name adds only a top layer", async () => {
    const [store, layout] = [await newStore(), layoutOf([tarOf(member("a")), tarOf(member("b"))])];
    const first = await imported(store, layout, { name: "base" });
    for (const options of [{ name: "base" }, {}])
      expect(await imported(store, layout, options)).toMatchObject({
        snapshots: first.snapshots,
        added: [],
        storedBytes: 0,
      });
    expect((await store.snapshots.get("base")).id).toBe(first.top.id);

    const names = ["one", "two", "two"];
    const others = await Promise.all(names.map((name) => imported(store, layout, { name })));
    expect(others.map(({ top }) => [top.name, top.parent])).toEqual(names.map((name) => [name, first.top.parent]));
    expect(await store.snapshots.list()).toHaveLength(4);
    expect((await imported(store, layout, { trusted: true })).top).toMatchObject({
      id: first.top.id,
      trusted: true,
    });
    const reconfigured = layoutOf([tarOf(member("a")), tarOf(member("b"))], { config: { Cmd: ["sh"] } });
    expect((await imported(store, reconfigured)).added).toHaveLength(2);
  });

  test("of the platforms that an index lists, the one that the layout holds is taken", async () => {
    const { blob, image, list } = newLayout();
    const layerOf = (architecture) => tarOf(member("is", architecture));
    const of = (architecture) => ({ ...image([layerOf(architecture)]), platform: { os: "linux", architecture } });
    const absent = (descriptor) => ({ ...descriptor, digest: digestOf("not in the layout") });
    const manifests = [absent(of("amd64")), absent(of("arm64")), absent(image([])), of("386"), of("s390x")];
    const layout = list(named(blob("index.v1+json", { schemaVersion: 2, manifests }), "latest"));
    const dropLayer = (architecture) =>
      fs.rmSync(blobAt(layout, { digest: digestOf(gzipSync(layerOf(architecture))) }));
    dropLayer("386");
    const store = await newStore();
    expect(texts((await imported(store, layout)).files)).toEqual({ is: "s390x" });
    const error = await refused(store, layout, "INVALID_ARGUMENT", { platform: "linux/amd64" });
    expect(error.details.choices).toEqual(["linux/s390x"]);
    dropLayer("s390x");
    await refused(store, layout, "INVALID_IMAGE", { platform: "linux/s390x" });
  });

  test("a Docker archive without a layout is imported as its image, and its layers are checked", async (context) => {
    needsPrograms(context, "skopeo", "tar");
    const layout = layoutOf([tarOf(member("a", "first"), member("b")), tarOf(member(".wh.b"))]);
    const [store, root] = [await newStore(), scratch()];
    const file = join(scratch(), "saved.tar");
    skopeo(`oci:${layout}:latest`, `docker-archive:${file}:app:v1`);
    const { format, snapshots, files } = await imported(store, file, { tag: "app:v1" });
    expect([format, snapshots.length, texts(files)]).toEqual(["oci", 2, { a: "first" }]);
    expect((await imported(store, file, { format: "tar" })).files).toHaveProperty(["manifest.json"]);
    await refused(store, file, "INVALID_ARGUMENT", { tag: "app:v2" });
    const bytes = fs.readFileSync(file);
    for (const text of ["first", "amd64"]) {
      const altered = Buffer.from(bytes.toString("latin1").replaceAll(text, "other"), "latin1");
      await refused(store, altered, "INVALID_IMAGE");
    }

    // Docker itself lists the symlinks.
    run("tar", "-xf", file, "-C", root);
    const [listed] = readJson(join(root, "manifest.json"));
    const links = fs.readdirSync(root, { recursive: true }).filter((path) => path.endsWith("/layer.tar"));
    const Layers = listed.Layers.map((layer) =>
      links.find((link) => fs.readlinkSync(join(root, link)).endsWith(layer)),
    );
    fs.rmSync(join(root, "manifest.json"));
    write(root, { "manifest.json": JSON.stringify([{ ...listed, Layers }]) });
    expect((await imported(store, run("tar", "-cf", "-", "-C", root, "."))).snapshots).toEqual(snapshots);
  });

  test.for(['{"name":"a web app"}', '[{"file":"a.js"}]', "not JSON"])(
    "a tar with the manifest.json %s is a tar",
    async (text) => {
      expect((await imported(await newStore(), tarOf(member("manifest.json", text)))).format).toBe("tar");
    },
  );

  const lower = tarOf(member("f", noise(9000, 1)), symlink("loop", "loop"));
  const edit = (path, change) => fs.writeFileSync(path, change(fs.readFileSync(path)));
  function behindSymlink(root, path) {
    fs.renameSync(path, join(root, "moved"));
    fs.symlinkSync(join(root, "moved"), path);
  }

  test.for([
    ["an altered layer", /match its digest/, (_, layer) => edit(layer, (bytes) => bytes.fill(1, 4, 8))],
    ["a longer layer", /size/, (_, layer) => fs.appendFileSync(layer, "\0")],
    ["a missing layer", /missing/, (_, layer) => fs.rmSync(layer)],
    ["a symlink for a layer", /regular file/, behindSymlink],
    ["a symlink for its blobs", /regular file/, (root) => behindSymlink(root, join(root, "blobs"))],
    [
      "a path for a digest",
      /digest is malformed/,
      (root) => edit(join(root, "index.json"), (text) => `${text}`.replace("sha256:", "sha256:../")),
    ],
    ["an index that is not JSON", /not JSON/, (root) => write(root, { "index.json": "{" })],
  ])("a layout with %s is refused", async ([, message, damage]) => {
    const root = layoutOf([lower, tarOf(member("g"))]);
    damage(root, blobAt(root, manifestIn(root).layers[1]));
    expect((await refused(await newStore(), root, "INVALID_IMAGE")).message).toMatch(message);
  });

  test("wrong diff_ids, members that escape, and newer layouts are refused", async () => {
    const store = await newStore();
    for (const diff_ids of [[], [digestOf("other")]])
      await refused(store, layoutOf([lower], { rootfs: { diff_ids } }), "INVALID_IMAGE");
    for (const name of ["../x", "loop/x", "f/x", "own/x", ".wh...", ".wh.d/x"]) {
      const error = await refused(
        store,
        layoutOf([lower, tarOf(symlink("own", "/"), member(name))]),
        "INVALID_IMAGE",
      );
      expect(error.details.path).toBe(name);
    }
    const newer = layoutOf([lower]);
    write(newer, { "oci-layout": '{"imageLayoutVersion":"2.0.0"}' });
    await refused(store, newer, "UNSUPPORTED");
  });
});
