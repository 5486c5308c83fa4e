// What staleness buys a query: its predicted time on each snapshot that it could read.

import { svg } from '../parts/dom.js';
import { duration, figure, milliseconds, number } from '../parts/format.js';
import { roundTicks, timeTicks } from '../parts/plot.js';

/** @typedef {{seq: number, staleness_seconds: number, predicted_ms: number}} Prediction */

/** @param {Prediction[]} curve is from the freshest */
export function curveInWords(curve) {
  const fresh = curve[0], cheapest = curve.reduce((best, p) => p.predicted_ms < best.predicted_ms ? p : best);
  const said = `A fresh answer is predicted to take ${milliseconds(fresh.predicted_ms)}`;
  if (milliseconds(cheapest.predicted_ms) === milliseconds(fresh.predicted_ms)) return `${said}. No older snapshot is quicker just now.`;
  return `${said}. At ${duration(cheapest.staleness_seconds)} stale, that falls to ${milliseconds(cheapest.predicted_ms)}.`;
}

/**
 * @param {Prediction[]} curve
 * @param {{max_staleness_seconds: number, target_latency_ms: number}} [goal]
 * @returns {import('../parts/plot.js').Chart}
 */
export function curveChart(curve, goal) {
  const stalest = curve.at(-1).staleness_seconds, slowest = Math.max(0.1, ...curve.map((p) => p.predicted_ms));
  // A goal that is far beyond the curve would flatten it.
  const near = (limit, extent) => limit > 0 && limit <= 8 * extent ? limit : 0;
  const allowed = near(goal?.max_staleness_seconds, Math.max(10, stalest)), target = near(goal?.target_latency_ms, slowest);
  const widest = 1.12 * Math.max(1, stalest, allowed), highest = 1.15 * Math.max(slowest, target);
  const unit = highest >= 2000 ? (ms) => `${figure(ms / 1000)}s` : (ms) => `${figure(ms)} ms`;
  return {
    label: curveInWords(curve),
    x: { low: 0, high: widest, ticks: timeTicks, label: (s) => s === 0 ? 'fresh' : duration(s) },
    y: { low: 0, high: highest, ticks: roundTicks, label: unit },
    marks(x, y) {
      const steps = `M${x(0)} ${y(curve[0].predicted_ms)}${curve.map((p) => `H${x(p.staleness_seconds)}V${y(p.predicted_ms)}`).join('')}H${x(widest)}`;
      const late = allowed > widest / 2;
      return [
        svg('path.area', { d: `${steps}V${y(0)}H${x(0)}Z` }), svg('path.line', { d: steps }),
        svg('g.limit', target > 0 && [
          svg('line', { x1: x(0), x2: x(widest), y1: y(target), y2: y(target) }),
          svg('text', { x: x(widest), y: y(target) - 6, 'text-anchor': 'end' }, `target ${milliseconds(target)}`)]),
        svg('g.limit', allowed > 0 && [
          svg('line', { x1: x(allowed), x2: x(allowed), y1: y(0), y2: y(highest) }),
          svg('text', { x: x(allowed) + (late ? -6 : 6), y: y(highest) + 6, 'text-anchor': late ? 'end' : 'start' }, `allows ${duration(allowed)}`)]),
        curve.map((p) => svg('circle.point', { cx: x(p.staleness_seconds), cy: y(p.predicted_ms), r: 3.5 },
          svg('title', `Upload ${number(p.seq)}, ${duration(p.staleness_seconds)} stale: ${milliseconds(p.predicted_ms)}`))),
      ];
    },
  };
}
