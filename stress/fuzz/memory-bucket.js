import { corrupt } from "../../src/errors.ts";

/** Stands in for `S3Bucket` in the fuzzer's copy of the library. Its `client` brings the objects, as a Map by key. */
export class S3Bucket {
  #objects;
  #etags = new WeakMap();
  #writes = 0;

  constructor(_address, { client }) {
    this.#objects = client.objects;
  }

  #etagOf(key) {
    const object = this.#objects.get(key);
    return object ? `"${this.#etags.get(object) ?? 0}"` : null;
  }

  async get(key, want) {
    const object = this.#objects.get(key);
    if (!object) return undefined;
    if (object.length > want) throw corrupt(`${key} is too long`);
    const bytes = typeof want === "number" ? object : object.subarray(want.offset, want.offset + want.length);
    return { bytes: new Uint8Array(bytes), etag: this.#etagOf(key) };
  }

  async put(key, bytes, condition) {
    if (condition !== undefined && condition !== this.#etagOf(key)) return undefined;
    this.#objects.set(key, Buffer.from(bytes));
    this.#etags.set(this.#objects.get(key), ++this.#writes);
    return this.#etagOf(key);
  }

  async list(prefix) {
    const keys = [...this.#objects.keys()].filter((key) => key.startsWith(prefix)).sort();
    const describe = (key) => ({
      name: key.slice(prefix.length),
      size: this.#objects.get(key).length,
      etag: this.#etagOf(key),
      modifiedAt: 0,
    });
    return { keys: keys.map(describe) };
  }

  async remove(key) {
    this.#objects.delete(key);
    return true;
  }

  async removeMany(keys) {
    for (const key of keys) this.#objects.delete(key);
    return [];
  }

  async isVersioned() {
    return false;
  }

  close() {}
}
