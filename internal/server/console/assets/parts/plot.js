// The frame of a chart: its scales, grid and labels.

import { h, svg, update } from './dom.js';

const height = 260, top = 14, right = 18, bottom = 26;
/** An estimate of a digit's width, from which the left margin is made. */
const digitWidth = 7.2;

/** Returns about so many round numbers from low to high. */
export function roundTicks(low, high, about) {
  const rough = (high - low) / about, power = 10 ** Math.floor(Math.log10(rough));
  return ticksEvery([1, 2, 5, 10].map((m) => m * power).find((step) => step >= rough), low, high);
}

const roundSeconds = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400];

/** Is roundTicks for seconds. */
export function timeTicks(low, high, about) {
  const rough = (high - low) / about, step = roundSeconds.find((s) => s >= rough);
  return rough > 0.5 && step ? ticksEvery(step, low, high) : roundTicks(low, high, about);
}

function ticksEvery(step, low, high) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step + 0);
}

/**
 * @typedef {{low: number, high: number, ticks: typeof roundTicks, label: (value: number) => string}} Axis
 * @typedef {{x: Axis, y: Axis, label: string, marks: (x: (value: number) => number, y: (value: number) => number) => import('./dom.js').Child}} Chart
 */

/** Makes a chart's element, which is drawn again when its width changes. */
export function plot() {
  const element = h('div.plot');
  /** @type {Chart | undefined} */
  let chart;
  function paint() {
    const width = element.clientWidth;
    if (!chart || width === 0) return;
    const yTicks = chart.y.ticks(chart.y.low, chart.y.high, 7);
    const left = 18 + digitWidth * Math.max(3, ...yTicks.map((value) => chart.y.label(value).length));
    const scale = ({ low, high }, from, to) => (value) => Math.round(10 * (from + (value - low) / (high - low) * (to - from))) / 10;
    const x = scale(chart.x, left, width - right), y = scale(chart.y, height - bottom, top);
    update(element, svg('svg', { width, height, role: 'img', 'aria-label': chart.label },
      svg('g.axis', yTicks.map((value) => [
        svg('line', { x1: left, x2: width - right, y1: y(value), y2: y(value) }),
        svg('text', { x: left - 8, y: y(value) + 4, 'text-anchor': 'end' }, chart.y.label(value))])),
      svg('g.axis', chart.x.ticks(chart.x.low, chart.x.high, Math.max(3, width / 110)).map((value) =>
        svg('text', { x: x(value), y: height - 7, 'text-anchor': 'middle' }, chart.x.label(value)))),
      svg('g', chart.marks(x, y))));
  }
  new ResizeObserver(paint).observe(element);
  return {
    element,
    /** @param {Chart} next */
    draw(next) {
      chart = next;
      paint();
    },
  };
}
