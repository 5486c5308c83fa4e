// The small pieces that all pages are made of.

import { h } from './dom.js';
import { number } from './format.js';

/** A titled box. `aside` goes at the end of its title's line. */
export const card = (title, aside, ...body) => h('section.card', { 'aria-label': title }, h('div.card-head', h('h2', title), aside), body);

/** Says why there is nothing to show, and what to do about it. */
export const empty = (title, ...advice) => h('div.empty', h('strong', title), advice.map((line) => h('p', line)));

/** @param {'info' | 'warning' | 'error'} kind */
export const notice = (kind, title, ...body) => h(`div.notice.${kind}`, { role: kind === 'error' ? 'alert' : 'status' }, h('strong', title), body);

const failureTitles = { unreachable: 'There is no answer', broken: 'The answer broke off' };

/** @param {Error & {code?: string}} error */
export const failure = (title, error) => notice('error', failureTitles[error.code] ?? title, h('pre', error.message));

/** @param {'good' | 'warning' | 'bad' | 'awaited' | 'neutral'} tone */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

export const statistic = (label, value, note) => h('div.statistic', h('span.label', label), h('strong', value), h('span.note', note));

export const legend = (...entries) => h('div.legend', entries.filter(Boolean).map(([kind, text]) => h('span', h(`i.${kind}`), text)));

/**
 * A table that scrolls sideways. A heading that starts with ">" aligns its column to the right.
 * @param {(string | Node)[]} headings
 * @param {import('./dom.js').Child[][]} rows
 */
export function table(label, headings, rows) {
  const right = headings.map((heading) => heading[0] === '>' && 'right');
  return h('div.scroller', { role: 'region', 'aria-label': label, tabindex: 0 }, h('table',
    h('thead', h('tr', headings.map((heading, i) => h('th', { scope: 'col', class: right[i] }, right[i] ? heading.slice(1) : heading)))),
    h('tbody', rows.map((cells) => h('tr', cells.map((cell, i) => h('td', { class: right[i] }, cell)))))));
}

/** Says which of `total` items the page numbered from 0 has, and turns it. */
export function pager(page, size, total, turn, note) {
  // A button that is really disabled would drop the keyboard's focus.
  const button = (text, to) => {
    const beyond = to < 0 || to * size >= total;
    return h('button', { type: 'button', 'aria-disabled': String(beyond), onclick: () => beyond || turn(to) }, text);
  };
  return total > size && h('div.pager',
    h('span', `${number(page * size + 1)}–${number(Math.min(total, (page + 1) * size))} of ${note ?? number(total)}`),
    button('Previous', page - 1), button('Next', page + 1));
}
