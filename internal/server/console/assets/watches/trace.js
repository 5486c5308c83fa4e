// The recent history of one number.

/** The seconds that are kept. */
export const traceSeconds = 120;

/** Points that are closer together than this could not be told apart. */
const resolutionMS = 40;

/** @typedef {{at: number, value: number, bound: number}} Point holds until the next. Its value is NaN while there is none to trust. */

export class Trace {
  /** @type {Point[]} */
  points = [];

  add(value, bound = 0) {
    const point = { at: Date.now(), value: Number.isFinite(value) ? value : NaN, bound };
    if (point.at - this.points.at(-2)?.at < resolutionMS) this.points.pop();
    this.points.push(point);
    while (this.points[1]?.at < point.at - 1000 * traceSeconds) this.points.shift();
  }

  /** Returns each unbroken run of the points between two instants, with when each point ends. */
  runs(from, to) {
    const runs = [[]];
    this.points.forEach((point, i) => {
      const until = this.points[i + 1]?.at ?? to;
      if (Number.isNaN(point.value)) runs.push([]);
      else if (until >= from) runs.at(-1).push({ ...point, at: Math.max(point.at, from), until });
    });
    return runs.filter((run) => run.length > 0);
  }
}
