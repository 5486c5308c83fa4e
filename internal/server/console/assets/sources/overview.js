// The fleet by state and by recency. Each count is a button that narrows the list to it.

import { h } from '../parts/dom.js';
import { compact, count, number, percent } from '../parts/format.js';
import { card } from '../parts/widgets.js';
import { bands } from './fleet.js';

export const states = new Map([
  ['reporting', { tone: 'good', meaning: 'no report is overdue' }],
  ['behind', { tone: 'warning', meaning: 'in contact, but late' }],
  ['silent', { tone: 'bad', meaning: 'three reports missed' }],
  ['expected', { tone: 'awaited', meaning: 'nothing sent yet' }],
  ['ended', { tone: 'neutral', meaning: 'no longer waited for' }],
  ['retired', { tone: 'neutral', meaning: 'left out of reports' }],
]);

/**
 * @param {(state: string, band: string) => number} counted
 * @param {import('./fleet.js').Filter} filter
 * @param {(change: object) => void} narrow
 */
export function overview(counted, filter, narrow) {
  const toggle = (name, value) => ({
    type: 'button', 'aria-pressed': String(filter[name] === value), onclick: () => narrow({ [name]: filter[name] === value ? '' : value }),
  });
  const tile = (state, tone, meaning) => h('button.statistic', toggle('state', state),
    h('span.label', tone && h(`i.${tone}`), state || 'all'), h('strong', number(counted(state, filter.lag))), h('span.note', meaning));
  const tallest = Math.max(1, ...bands.map((band) => counted(filter.state, band.name)));
  const column = ({ name, label }) => {
    const total = counted(filter.state, name);
    return h('button', { ...toggle('lag', name), 'aria-label': `${label}: ${count(total, 'source')}` },
      h('div', total > 0 && h('b', compact(total)), [...states].reverse().map(([state, { tone }]) => {
        const n = ['', state].includes(filter.state) ? counted(state, name) : 0;
        return n > 0 && h(`i.${tone}`, { title: `${number(n)} ${state}`, style: { height: percent(0.82 * n / tallest) } });
      })),
      h('span', label));
  };
  return [
    h('div.statistics', tile('', '', filter.search ? 'that match' : 'that are known'), [...states].map(([state, { tone, meaning }]) => tile(state, tone, meaning))),
    card('How far behind', h('span.note', 'The time since each source’s recency'), h('div.histogram', bands.toReversed().map(column))),
  ];
}
