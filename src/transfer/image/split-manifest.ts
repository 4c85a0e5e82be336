/** Cuts a large manifest into JSON texts that can be parsed one at a time. It uses no Node built-in. */

const START = new TextEncoder().encode('{"snapshots":[');
const BATCH_BYTES = 128 * 1024;
const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = new TextEncoder().encode(
  '"\\,[]{}',
);

function joined(head: ArrayLike<number>, body: Uint8Array, tail: ArrayLike<number> = []): Uint8Array {
  const bytes = new Uint8Array(head.length + body.length + tail.length);
  bytes.set(head);
  bytes.set(body, head.length);
  bytes.set(tail, head.length + body.length);
  return bytes;
}

/** The position of the list's end, or of the first comma between its items after a batch. */
function endOfBatch(json: Uint8Array, from: number): number {
  let depth = 0;
  for (let at = from; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) {
      for (at++; at < json.length && json[at] !== QUOTE; at++) if (json[at] === BACKSLASH) at++;
    } else if (byte === OPEN_LIST || byte === OPEN_OBJECT) depth++;
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) {
      if (depth-- === 0) return at;
    } else if (byte === COMMA && depth === 0 && at - from >= BATCH_BYTES && json[at + 1] === OPEN_OBJECT) return at;
  }
  return json.length;
}

/**
 * Yields lists of snapshots, and returns the manifest without those. A manifest that does not begin as varve's do is
 * returned whole. If the manifest is not JSON, then neither is one of the parts.
 */
export function* splitManifest(json: Uint8Array): Generator<Uint8Array, Uint8Array> {
  if (START.some((byte, at) => json[at] !== byte)) return json;
  for (let from = START.length; ; ) {
    const end = endOfBatch(json, from);
    yield joined([OPEN_LIST as number], json.subarray(from, end), [CLOSE_LIST as number]);
    if (json[end] !== COMMA) return joined(START, json.subarray(end));
    from = end + 1;
  }
}
