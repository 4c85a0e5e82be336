/** What came of one operation beside one writer. A failure is counted, and the run goes on. */
export class Result {
  passed = 0;
  failures = [];
  /** The writer's longest gap between two steps, and the same for as long a time with varve idle. */
  pauseMs;
  controlMs;

  constructor(writer, operation) {
    Object.assign(this, { writer, operation });
  }

  /** Resolves to what `work` gives, or to undefined if it fails. */
  async attempt(work) {
    try {
      return await work();
    } catch (error) {
      const text = [error.code, error.message].filter(Boolean).join(": ");
      this.failures.push(text.replace(/\s+/g, " ").slice(0, 300));
    }
  }

  /** Like `attempt`, for the last check of an operation. */
  async judge(work) {
    await this.attempt(async () => {
      await work();
      this.passed++;
    });
  }
}

export function summaryOf({ writer, operation, passed, failures, pauseMs, controlMs }) {
  const pause = pauseMs === undefined ? "" : `; longest pause ${Math.round(pauseMs)} ms`;
  const control = controlMs === undefined ? "" : `, control ${Math.round(controlMs)} ms`;
  return `${writer}, ${operation}: ${passed} passed, ${failures.length} failed${pause}${control}`;
}
