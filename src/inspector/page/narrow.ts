/** Whether the window has room for only one pane at a time. The styles use the same width. */
export function isNarrow(): boolean {
  return matchMedia("(width < 900px)").matches;
}
