import { parseAge, parseSize } from "varve";
import { expect, test } from "vitest";

const refused = (fields) => expect.objectContaining({ code: "INVALID_ARGUMENT", ...fields });
const [HOUR, DAY] = [3_600_000, 86_400_000];

test.for([
  [0, 0],
  ["512", 512],
  ["512 bytes", 512],
  ["10GB", 10e9],
  ["10gb", 10e9],
  ["10 GiB", 10 * 2 ** 30],
  ["1.5g", 1.5 * 2 ** 30],
  [".5 kB", 500],
  ["2Mi", 2 * 2 ** 20],
  ["3 megabytes", 3e6],
  ["1 tebibyte", 2 ** 40],
  [" １０\u00a0MB\n", 10e6],
])("the size %j is %d bytes", ([size, bytes]) => expect(parseSize(size)).toBe(bytes));

test.for([
  [1500, 1500],
  ["0", 0],
  ["250ms", 250],
  ["7d", 7 * DAY],
  ["2 weeks", 14 * DAY],
  ["1.5 Hours", 1.5 * HOUR],
  ["1h 30min", 1.5 * HOUR],
  ["1d12h", 1.5 * DAY],
  ["1mo", 30 * DAY],
  ["1 year", 365 * DAY],
])("the age %j is %d ms", ([age, ms]) => expect(parseAge(age)).toBe(ms));

test.for(["", "GB", "-1GB", "1.5", "10 GX", "1e3", "1 000MB", "1GB 2MB", "9999PB", -1, Number.NaN, null])(
  "%j is not a size, and the message shows some that are",
  (size) => expect(() => parseSize(size)).toThrow(refused({ message: expect.stringContaining("10 GiB") })),
);

test.for(["", "7", "d", "-7d", "7 fortnights", "7d ago", "1h 30", "1.2.3d", -1, Number.POSITIVE_INFINITY, null])(
  "%j is not an age, and the message shows some that are",
  (age) => expect(() => parseAge(age)).toThrow(refused({ message: expect.stringContaining("2 weeks") })),
);

test.for([
  ["1,500MB", parseSize, /"1500MB" or "1\.500MB"/],
  ["1,5 days", parseAge, /"15 days" or "1\.5 days"/],
  ["5m", parseAge, /5min .* 5mo/],
])("%j is ambiguous, and the message gives both readings", ([text, parse, readings]) =>
  expect(() => parse(text)).toThrow(
    refused({ details: { reason: "ambiguous" }, message: expect.stringMatching(readings) }),
  ),
);
