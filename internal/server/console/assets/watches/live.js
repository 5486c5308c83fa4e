// What a session shows: its figures, its chart, its rows and its report.

import { h, oneLine, show, update } from '../parts/dom.js';
import { clock, count, figure, number } from '../parts/format.js';
import { grid } from '../parts/grid.js';
import { plot } from '../parts/plot.js';
import { reportCard } from '../parts/report.js';
import { badge, empty, legend, notice, statistic } from '../parts/widgets.js';
import { liveChart } from './chart.js';

function promise(session) {
  if (session.value?.unbounded) return `no bound: ${session.value.unbounded}`;
  const parts = [session.bound > 0 && `within ${figure(session.bound)}`, session.watch.delay && `at most ${session.watch.delay} behind`].filter(Boolean);
  return parts.join(', ') || 'exact';
}

function figures(session, kept) {
  const { pushes, changes, tolerant, charted, numbers } = session;
  // The two streams are read apart, so a push can be counted a moment before its change is.
  const saved = Math.max(0, changes - pushes);
  return [
    numbers.has(charted) && statistic(oneLine(charted), numbers.get(charted), kept ? promise(session) : 'not kept up to date'),
    statistic('Pushes', number(pushes), `the last at ${clock(session.value.arrived)}`),
    changes === undefined
      ? statistic('Messages saved', '–', tolerant ? 'not counted for this answer' : 'give a tolerance to save some')
      : [statistic('With no tolerance', number(changes), 'pushes in the same time'),
        statistic('Messages saved', changes > 0 ? `${Math.floor(100 * saved / changes)}%` : '–', changes > 0 ? `${number(saved)} of ${number(changes)}` : 'nothing has changed yet')],
  ];
}

/** @param {import('./session.js').Session} session */
export function liveView(session) {
  const warning = h('div.stack'), statistics = h('div.statistics'), state = h('span'), key = h('div'), picture = h('div');
  const chart = plot(), rows = grid(), report = reportCard(), rowsTitle = h('h2');
  const choice = h('select', { 'aria-label': 'Number to chart', onchange() { session.chart(names[choice.selectedIndex]); draw(); } });
  const body = h('div.stack', { hidden: true }, statistics,
    h('section.card.live', { 'aria-label': 'Chart' }, h('div.card-head', h('div.actions', state, choice), key), picture),
    h('section.card.rows', { 'aria-label': 'Answer' }, h('div.card-head', rowsTitle), rows.element),
    report.element);
  let drawn, names = [], stoppedAt;

  function drawValue(value) {
    body.hidden = false;
    names = [...session.numbers.keys()];
    update(choice, names.map((name) => h('option', oneLine(name))));
    choice.hidden = names.length < 2;
    if (names.length === 0) show(picture, empty('This answer has no number to chart', 'Its rows are kept up to date below.'));
    else if (!picture.contains(chart.element)) show(picture, chart.element);
    update(rowsTitle, `${count(value.rows.length, 'row')}, as of upload ${number(value.seq)}`);
    rows.draw(value.columns, value.rows);
    report.element.hidden = !value.report;
    if (value.report) report.draw(value.report, value.arrived);
  }

  function draw() {
    const { value, degraded } = session;
    update(warning, !stoppedAt && (degraded
      ? notice('warning', value ? 'Degraded: the last answer may be out of date' : 'There is no answer yet', h('p', degraded), h('p', 'The watch goes on trying.'))
      : !value && h('section.card', empty('Waiting for the first answer…'))));
    if (!value) return;
    if (value !== drawn) drawValue(drawn = value);
    if (choice.selectedIndex !== names.indexOf(session.charted) && document.activeElement !== choice) choice.selectedIndex = names.indexOf(session.charted);
    update(state, stoppedAt ? badge('neutral', 'stopped') : degraded ? badge('warning', 'degraded') : badge('good', 'live'));
    update(statistics, figures(session, !stoppedAt && !degraded));
    update(key, names.length > 0 && legend(['pushed', 'pushed'], session.bound > 0 && ['band', 'tolerance'], session.changes !== undefined && ['exact', 'true value']));
    chart.draw(liveChart(session, stoppedAt ?? Date.now()));
  }

  return {
    element: h('div.stack', warning, body),
    draw,
    stop() {
      stoppedAt = Date.now();
      draw();
    },
  };
}
