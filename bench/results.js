/** Turns samples into results, judges them against their targets, and words them. */
export const KiB = 1024;
export const MiB = 1024 * KiB;
export const GiB = 1024 * MiB;

export const MEMORY_LIMIT = 400 * MiB;

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function verdict(value, { atMost, below }) {
  if (value === null) return "peer missing";
  return (below === undefined ? value <= atMost : value < below) ? "met" : "missed";
}

/** A field's name ends in its unit, unless it is a count. */
function unitOf(field) {
  return field.match(/(seconds|bytes)$/i)?.[0].toLowerCase() ?? "count";
}

/**
 * Compares one field of a race's samples. The first contender is the subject. A target bounds (`atMost` or `below`)
 * the ratio of its median to the lowest median of those that it is `against`, or else its highest sample.
 */
export function compare(title, samples, field, targets) {
  const figures = {};
  for (const [name, taken] of Object.entries(samples)) {
    const values = taken?.map((sample) => sample[field]);
    figures[name] = values ? { median: median(values), samples: values } : null;
  }
  const [subject] = Object.values(figures);
  const judged = targets.map((target) => {
    const rivals = target.against?.map((name) => figures[name]?.median);
    let value = Math.max(...subject.samples);
    if (rivals) value = rivals.includes(undefined) ? null : subject.median / Math.min(...rivals);
    return { ...target, value, verdict: verdict(value, target) };
  });
  return { title, unit: unitOf(field), figures, targets: judged };
}

/** A target that has a bound for each named corpus. On any other the ratio is shown without a verdict. */
export function byCorpus({ corpus }, peer, bounds) {
  return Object.hasOwn(bounds, corpus.name) ? [{ against: [peer], atMost: bounds[corpus.name] }] : [];
}

export function peakMemory(title, samples) {
  return compare(`peak memory, ${title}`, { varve: samples }, "peakBytes", [{ atMost: MEMORY_LIMIT }]);
}

const digits = (number) => String(Math.abs(number) >= 100 ? Math.round(number) : Number(number.toPrecision(3)));

export function formatBytes(bytes) {
  const [unit, size] = Object.entries({ GiB, MiB, KiB }).find(([, size]) => Math.abs(bytes) >= size) ?? ["B", 1];
  return `${digits(bytes / size)} ${unit}`;
}

export function formatSeconds(seconds) {
  return seconds < 1 ? `${digits(seconds * 1000)} ms` : `${digits(seconds)} s`;
}

export function formatAmount(unit, value) {
  return { seconds: formatSeconds, bytes: formatBytes, count: digits }[unit](value);
}

export const formatRatio = (ratio) => `${digits(ratio)}x`;

export function formatResult({ title, corpus, unit, figures, targets }) {
  const amount = (value) => formatAmount(unit, value);
  const lines = Object.entries(figures).map(([name, figure]) => {
    if (!figure) return `${name.padEnd(18)}${"missing".padStart(10)}`;
    const [low, high] = [Math.min(...figure.samples), Math.max(...figure.samples)].map(amount);
    const range = low === high ? "" : `   ${low} to ${high} in ${figure.samples.length} runs`;
    return `${name.padEnd(18)}${amount(figure.median).padStart(10)}${range}`;
  });
  for (const { against, atMost, below, value, verdict } of targets) {
    const show = against ? formatRatio : amount;
    const rival = against ? ` ${against.length > 1 ? "the better of " : ""}${against.join(" and ")}` : "";
    const bound = below === undefined ? `at most ${show(atMost)}` : `under ${show(below)}`;
    lines.push(
      `${verdict.toUpperCase()}: ${value === null ? "no ratio to" : show(value)}${rival} (target: ${bound})`,
    );
  }
  return [corpus ? `${title} (${corpus})` : title, ...lines].join("\n  ");
}
