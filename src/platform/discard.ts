/**
 * Frees buffers now, by sending them through a closed port. The collector lets tens of MiB of them pile up first, and
 * the allocator then keeps that much for good.
 */
export function discard(buffers: readonly ArrayBuffer[]): void {
  const { port1 } = new MessageChannel();
  port1.close();
  port1.postMessage(null, [...buffers]);
}
