/** A TCP proxy on loopback that adds latency, and limits what all its connections receive together. */
import { once } from "node:events";
import { connect, createServer } from "node:net";

/** `link.rate` is in bytes a second, and may be changed at any time. */
export async function startSlowLink(endpoint, roundTripMs) {
  const { hostname, port } = new URL(endpoint);
  const sockets = new Set();
  let busyUntil = 0;

  /** Passes on what `from` sends, each block at the time that `dueOf` gives it. */
  function relay(from, to, dueOf) {
    const queue = [];
    const send = () => {
      while (queue.length > 0 && queue[0].due <= performance.now()) {
        const { block } = queue.shift();
        if (block) to.write(block);
        else to.end();
      }
      if (queue.length > 0) setTimeout(send, queue[0].due - performance.now());
    };
    const add = (block) => queue.push({ block, due: dueOf(block?.length ?? 0) }) === 1 && send();
    sockets.add(from);
    from.setNoDelay().on("data", add).on("end", add);
    from.on("error", () => to.destroy()).on("close", () => sockets.delete(from));
  }

  const server = createServer({ allowHalfOpen: true }, (client) => {
    const upstream = connect({ host: hostname, port, allowHalfOpen: true });
    relay(client, upstream, () => performance.now() + roundTripMs / 2);
    relay(upstream, client, (bytes) => {
      busyUntil = Math.max(busyUntil, performance.now()) + (1000 * bytes) / link.rate;
      return busyUntil + roundTripMs / 2;
    });
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const link = {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    rate: Number.POSITIVE_INFINITY,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
  return link;
}
