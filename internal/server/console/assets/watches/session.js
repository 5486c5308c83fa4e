// A running watch, and what it has saved.
//
// The saving is counted, not estimated: a second watch follows the same query with no tolerance. The server shares
// the work of the two. That watch also draws the true value inside the band.

import { parseAnswer } from '../data/answer.js';
import { serverNow } from '../data/request.js';
import { numbersOf } from './numbers.js';
import { follow } from './stream.js';
import { Trace } from './trace.js';

/** To get every change of a longer answer would cost more than the comparison is worth. */
const longestCompared = 64 << 10;

/** @typedef {{sql: string, tolerance: string, delay: string}} Watch */

export class Session {
  began = Date.now();
  /** The last value, with when it `arrived`; and its numbers by name. */
  value;
  numbers = new Map();
  /** The name of the number that the traces are of. */
  charted = '';
  pushed = new Trace();
  exact = new Trace();
  /** The values that each watch has had, since both were running. `changes` is undefined while there is no second. */
  pushes = 0;
  changes;
  /** Why the bound does not hold, or empty. */
  degraded = '';
  #exactNumbers = new Map();

  /** @param {Watch} watch */
  constructor(watch) {
    this.watch = watch;
    this.tolerant = parseFloat(watch.tolerance) > 0 || watch.delay !== '';
  }

  /** The bound on the charted number. A value's own is the largest of all its numbers'. */
  get bound() {
    const { tolerance } = this.watch;
    return tolerance.endsWith('%') ? Math.abs(this.numbers.get(this.charted)) * parseFloat(tolerance) / 100 + (this.value.margin ?? 0) : this.value.bound ?? 0;
  }

  chart(name) {
    [this.charted, this.pushed, this.exact] = [name, new Trace(), new Trace()];
    if (!this.degraded) this.#tracePushed();
    this.#traceExact();
  }

  #tracePushed = () => this.pushed.add(Number(this.numbers.get(this.charted)), this.bound);
  #traceExact = () => this.exact.add(Number(this.#exactNumbers.get(this.charted)));

  #degrade(reason) {
    this.degraded = reason;
    this.pushed.add(NaN);
  }

  /** Follows the watch until the signal ends, and may then be called again. It throws if the server refuses the watch. */
  async run(signal) {
    const { sql, tolerance, delay } = this.watch;
    let comparing = false;
    signal.addEventListener('abort', () => [this.pushed, this.exact].forEach((trace) => trace.add(NaN)));
    await follow({ sql, tolerance: tolerance || undefined, max_delay: delay || undefined }, signal, {
      value: (json, count) => {
        this.value = { ...parseAnswer(json), arrived: serverNow() };
        [this.numbers, this.degraded, this.pushes] = [numbersOf(this.value), '', this.pushes + count];
        if (!this.numbers.has(this.charted) && this.numbers.size > 0) this.chart(this.numbers.keys().next().value);
        else this.#tracePushed();
        if (this.tolerant && !comparing && json.length <= longestCompared) {
          comparing = true;
          this.#compare(signal);
        }
      },
      degraded: (reason) => this.#degrade(reason),
    });
  }

  #compare(signal) {
    const lose = () => {
      this.#exactNumbers = new Map();
      this.#traceExact();
    };
    follow({ sql: this.watch.sql }, signal, {
      value: (json, count) => {
        if (this.changes === undefined) [this.pushes, this.changes] = [0, 0];
        this.changes += count;
        this.#exactNumbers = numbersOf(parseAnswer(json));
        this.#traceExact();
      },
      degraded: lose,
    }).catch(() => {
      this.changes = undefined;
      lose();
    });
  }
}
