// What the pipeline has just done, is doing, and will do.

import { serverNow } from '../data/request.js';
import { h } from '../parts/dom.js';
import { duration, milliseconds } from '../parts/format.js';
import { badge, card, empty, notice, table } from '../parts/widgets.js';

const shownDone = 4, shownNext = 6;

export function stepsCard({ done, running, next, paused }) {
  const wait = (step) => (Date.parse(step.start) - serverNow()) / 1000;
  const row = (step, when, ms) => [step.kind, step.table ? h('span.name', step.table) : 'all', when, milliseconds(ms), step.why];
  const rows = [
    ...done.slice(-shownDone).map((s) => row(s, h('span.note', `${duration(-wait(s))} ago`), s.elapsed_ms ?? 0)),
    ...running.map((s) => row(s, badge('good', s.workers > 1 ? `running, on ${s.workers} workers` : 'running'), s.predicted_ms)),
    ...next.slice(0, shownNext).map((s) => row(s, wait(s) >= 0.1 ? `in ${duration(wait(s))}` : paused ? 'on resuming' : 'next', s.predicted_ms)),
  ];
  return card('Steps', next.length > shownNext && h('span.note', `${next.length - shownNext} more are planned`),
    rows.length > 0 ? table('Steps', ['Step', 'Table', 'When', '>Takes', 'Why'], rows) : empty('There is nothing to do'));
}

/** Says what keeps the pipeline from its work, if anything does. */
export function troubles({ paused, pipeline_error: error, refusing = [], damaged = [] }) {
  return [
    paused && notice('warning', 'The pipeline is paused', h('p', 'Uploads and queries go on. To undo it: ', h('code', 'hitherto pipeline resume'))),
    error && notice('error', 'The last step failed', h('pre', error)),
    damaged.length > 0 && notice('error', 'Files are missing or damaged', damaged.map((what) => h('p', what))),
    refusing.length > 0 && notice('error', 'Uploads have to wait', refusing.map((why) => h('p', why))),
  ];
}
