/** The lengths of the common prefix of two sequences, and of the common suffix of what remains. */
export function commonEnds(a: ArrayLike<string>, b: ArrayLike<string>): [head: number, tail: number] {
  const most = Math.min(a.length, b.length);
  let head = 0;
  let tail = 0;
  while (head < most && a[head] === b[head]) head++;
  while (tail < most - head && a[a.length - 1 - tail] === b[b.length - 1 - tail]) tail++;
  return [head, tail];
}
