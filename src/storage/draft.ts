import type { Hash, ObjectSink, ObjectSource } from "../objects/object.js";
import { Claims } from "./claims.js";
import { Packer } from "./packer.js";
import type { Storage } from "./storage.js";
import type { WriteSession } from "./write-session.js";

const EXPECTED_NODES = 4096;

/** Trees in the making, over those of the store. Without a session nothing is stored, and they can only be compared. */
export class Draft implements ObjectSource, ObjectSink {
  readonly session: WriteSession | undefined;
  readonly #storage: Storage;
  readonly #nodes = new Map<Hash, Uint8Array>();
  readonly #claims: SharedArrayBuffer | undefined;
  readonly #packer: Packer;

  constructor(storage: Storage, session?: WriteSession) {
    this.session = session;
    this.#storage = storage;
    this.#claims = session && Claims.allocate(EXPECTED_NODES);
    this.#packer = new Packer(storage.context, "node", this.#claims);
  }

  async get(hash: Hash, length?: number): Promise<Uint8Array> {
    await this.#storage.context.pace.breathe();
    return this.#nodes.get(hash) ?? this.#storage.objects.read(hash, length);
  }

  async put(bytes: Uint8Array): Promise<Hash> {
    const hash = await this.lists.put(bytes);
    this.#nodes.set(hash, bytes);
    return hash;
  }

  /** For extent lists, which nothing reads back before the commit, so that they need not stay in memory. */
  readonly lists: ObjectSink = {
    put: async (bytes) => {
      const hash = this.#packer.add(bytes);
      const frames = this.#packer.take();
      if (frames.length > 0) await this.session?.add(frames);
      await this.#storage.context.pace.breathe();
      return hash;
    },
  };

  /** Stores the copy of a snapshot's record from which a lost catalog can be rebuilt. */
  async putRecord(record: object): Promise<Hash> {
    const packer = new Packer(this.#storage.context, "record", this.#claims);
    const hash = packer.add(Buffer.from(JSON.stringify({ version: 1, ...record })));
    await this.session?.add([...this.#packer.finish(), ...packer.finish()]);
    return hash;
  }

  /** Hands the last nodes to the session. */
  async flush(): Promise<void> {
    await this.session?.add(this.#packer.finish());
  }
}
