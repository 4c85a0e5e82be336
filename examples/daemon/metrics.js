// varve's operations as Prometheus metrics. No label names a sandbox, since each would be a time series for ever.
import { subscribe } from "node:diagnostics_channel";
import { OPERATION_CHANNEL } from "varve";

const BUCKETS = [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, Number.POSITIVE_INFINITY];

const TYPES = {
  varve_operations_total: ["counter", "Operations that have ended, by outcome: ok, or the error's code."],
  varve_operation_bytes_total: ["counter", "Bytes that operations stored, sent, read, wrote or freed."],
  varve_operation_duration_seconds: ["histogram", "How long operations took."],
};

export class Metrics {
  /** For each metric, the value of each of its series. */
  #values = Object.fromEntries(Object.keys(TYPES).map((metric) => [metric, new Map()]));

  constructor() {
    subscribe(OPERATION_CHANNEL, (event) => this.#record(event));
  }

  #add(metric, series, amount) {
    this.#values[metric].set(series, (this.#values[metric].get(series) ?? 0) + amount);
  }

  #record({ operation, durationMs, bytes, outcome, code }) {
    const [label, seconds] = [`operation="${operation}"`, durationMs / 1000];
    this.#add("varve_operations_total", `{${label},outcome="${code ?? outcome}"}`, 1);
    this.#add("varve_operation_bytes_total", `{${label}}`, bytes);
    const observe = (series, amount) => this.#add("varve_operation_duration_seconds", series, amount);
    for (const limit of BUCKETS)
      observe(`_bucket{${label},le="${Number.isFinite(limit) ? limit : "+Inf"}"}`, Number(seconds <= limit));
    observe(`_sum{${label}}`, seconds);
    observe(`_count{${label}}`, 1);
  }

  send(response) {
    const lines = Object.entries(TYPES).flatMap(([metric, [type, help]]) => [
      `# HELP ${metric} ${help}`,
      `# TYPE ${metric} ${type}`,
      ...[...this.#values[metric]].map(([series, value]) => `${metric}${series} ${value}`),
    ]);
    response.setHeader("content-type", "text/plain; version=0.0.4").end(`${lines.join("\n")}\n`);
  }
}
