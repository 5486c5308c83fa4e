// The rows of an answer, a page at a time.

import { cellText, isNumeric, splitRow } from '../data/answer.js';
import { h, oneLine, update } from './dom.js';
import { number } from './format.js';
import { pager } from './widgets.js';

// These keep a page quick to draw, whatever the answer's shape.
const pageRows = 100, pageCells = 4000, cellLength = 120, openedLength = 200_000;

function openCell(column, text) {
  const dialog = h('dialog.wide', { 'aria-label': column.name, onclose: () => dialog.remove() },
    h('form.card-head', { method: 'dialog' }, h('h2', oneLine(column.name)), h('button', 'Close')),
    h('pre.cell', { tabindex: 0 }, text.slice(0, openedLength)),
    text.length > openedLength && h('p.caption', `These are the first ${number(openedLength)} of ${number(text.length)} characters. An export has all.`));
  document.body.append(dialog);
  dialog.showModal();
}

function cell(json, column) {
  const text = cellText(json, column), align = isNumeric(column) && 'right';
  if (text === null) return h('td.null', { class: align }, 'NULL');
  if (text.length <= cellLength) return h('td', { class: align }, oneLine(text));
  return h('td', oneLine(text.slice(0, cellLength)),
    h('button.more', { type: 'button', 'aria-label': 'Show the whole cell', onclick: () => openCell(column, text) }, '…'));
}

export function grid() {
  const element = h('div.grid');
  let page = 0;
  /**
   * @param {import('../data/answer.js').Column[]} columns
   * @param {string[]} rows are the first of `total`
   */
  function draw(columns, rows, total = rows.length) {
    const size = Math.max(1, Math.min(pageRows, Math.floor(pageCells / columns.length)));
    page = Math.max(0, Math.min(page, Math.ceil(rows.length / size) - 1));
    const turn = (to) => {
      page = to;
      draw(columns, rows, total);
      element.firstChild.scrollTop = 0;
    };
    update(element,
      h('div.scroller', { role: 'region', 'aria-label': 'Rows', tabindex: 0 }, h('table',
        h('thead', h('tr', columns.map((c) => h('th', { scope: 'col', class: isNumeric(c) && 'right' }, h('span', oneLine(c.name)), h('small', c.type))))),
        h('tbody', rows.slice(page * size, (page + 1) * size).map((row) => h('tr', splitRow(row).map((json, i) => cell(json, columns[i]))))))),
      pager(page, size, rows.length, turn, total > rows.length ? `the first ${number(rows.length)}` : undefined));
  }
  return { element, draw };
}
