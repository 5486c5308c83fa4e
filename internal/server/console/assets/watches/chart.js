// A watched number over time: what was pushed, the band that its tolerance allows, and the true value.

import { svg } from '../parts/dom.js';
import { clock, figure } from '../parts/format.js';
import { roundTicks, timeTicks } from '../parts/plot.js';
import { traceSeconds } from './trace.js';

const leastSeconds = 20;

/** Returns a range with some room around the points and their bands. */
function rangeOf(points) {
  if (points.length === 0) return [0, 1];
  const low = Math.min(...points.map((p) => p.value - p.bound)), high = Math.max(...points.map((p) => p.value + p.bound));
  const room = Math.max(0.12 * (high - low) || Math.abs(high) / 100 || 1, Math.abs(high) * 1e-12);
  return [low - room, high + room];
}

/**
 * @param {import('./session.js').Session} session
 * @param {number} now
 * @returns {import('../parts/plot.js').Chart}
 */
export function liveChart(session, now) {
  const from = Math.max(session.began, now - 1000 * traceSeconds), to = Math.max(now, from + 1000 * leastSeconds);
  const pushed = session.pushed.runs(from, now), exact = session.exact.runs(from, now);
  const [low, high] = rangeOf([...pushed, ...exact].flat());
  return {
    label: `${session.charted} over time`,
    x: { low: from / 1000, high: to / 1000, ticks: timeTicks, label: (seconds) => clock(1000 * seconds).slice(-8) },
    y: { low, high, ticks: roundTicks, label: (value) => figure(value, 14) },
    marks(x, y) {
      const corners = (run, side) => run.flatMap((p) => [p.at, p.until].map((at) => `${x(at / 1000)} ${y(p.value + side * p.bound)}`));
      const path = (runs, outline) => runs.map((run) => `M${outline(run).join('L')}`).join('');
      return [
        svg('path.band', { d: path(pushed, (run) => [...corners(run, 1), ...corners(run, -1).reverse()]) }),
        svg('path.exact', { d: path(exact, (run) => corners(run, 0)) }),
        svg('path.line', { d: path(pushed, (run) => corners(run, 0)) }),
      ];
    },
  };
}
