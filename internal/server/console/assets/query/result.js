// An answer: its report, its rows, and what they cost.

import { h, show } from '../parts/dom.js';
import { count, duration, milliseconds, number } from '../parts/format.js';
import { grid } from '../parts/grid.js';
import { reportCard } from '../parts/report.js';
import { empty, failure, notice } from '../parts/widgets.js';
import { exportButtons } from './export.js';
import { keptBytes } from './run.js';

function freshness({ seq, staleness_seconds: staleness }) {
  return `As of upload ${number(seq)}, ${staleness > 0 ? `without the uploads of the last ${duration(staleness)}` : 'with every upload received so far'}.`;
}

function rowsCard({ columns, rows, total }, title, note, actions) {
  const shown = grid();
  shown.draw(columns, rows, total);
  return h('section.card.rows', { 'aria-label': 'Answer' },
    h('div.card-head', h('div', h('h2', { role: 'status' }, title), h('p.note', note)), actions),
    shown.element, total === 0 && empty('No rows'));
}

/** @param {import('./run.js').Answer} answer */
export function result(answer) {
  const { summary, total } = answer;
  if (!summary) {
    return [
      notice('warning', 'This answer is too large for the console',
        h('p', `The query was stopped after ${keptBytes >> 20} MiB, so there is no report and no export. Add a LIMIT, or get all of it with `,
          h('code', 'hitherto query --output csv'), '.')),
      total > 0 && rowsCard(answer, `At least ${count(total, 'row')}`, 'These are only the first.'),
    ];
  }
  if (summary.command) {
    const done = ['INSERT', 'DELETE'].includes(summary.command) ? count(summary.affected ?? 0, 'row') : 'done';
    return notice('info', `${summary.command}: ${done}.`, h('p', `Queries see it from upload ${number(summary.snapshot.seq)} on.`,
      summary.superseded ? ` ${count(summary.superseded, 'row')} superseded: the table keeps the later time of each key.` : ''));
  }
  const report = reportCard(), trouble = h('div.stack');
  report.draw(summary.report, Date.parse(summary.snapshot.as_of));
  const exports = exportButtons(answer, (error) => show(trouble, notice('error', 'Nothing was exported', h('pre', error.message))));
  return [report.element, trouble, rowsCard(answer, `${count(total, 'row')} in ${milliseconds(summary.stats.elapsed_ms)}`, freshness(summary.snapshot), exports)];
}

/** @param {Error & {code?: string}} error */
export function failed(error) {
  const shown = failure('The statement failed', error);
  if (error.code === 'broken') shown.append(h('p', 'The rows that came before are not the whole answer, so they are not shown.'));
  return shown;
}
