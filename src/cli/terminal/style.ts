const CODES = { bold: [1, 22], dim: [2, 22], red: [31, 39], green: [32, 39], yellow: [33, 39], cyan: [36, 39] };

type Style = Record<keyof typeof CODES, (text: string) => string>;

/** Whether a stream goes to a terminal that understands escape sequences. */
export function isCapable(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== "dumb";
}

function styleFor(stream: NodeJS.WriteStream): Style {
  const coloured = isCapable(stream) && !process.env.NO_COLOR;
  const painters = Object.entries(CODES).map(([name, [on, off]]) => [
    name,
    (text: string) => (coloured && text !== "" ? `\x1b[${on}m${text}\x1b[${off}m` : text),
  ]);
  return Object.fromEntries(painters);
}

export const style = styleFor(process.stdout);
export const errorStyle = styleFor(process.stderr);
