// The card that keeps the curve of a goal, or of a typed query, up to date.

import { explain } from '../data/lookup.js';
import { latestOnly, poll } from '../data/poll.js';
import { h, show, update } from '../parts/dom.js';
import { editor } from '../parts/editor.js';
import { plot } from '../parts/plot.js';
import { card, empty, failure } from '../parts/widgets.js';
import { curveChart, curveInWords } from './curve.js';

const everyMS = 2000;

/** An automatic goal keeps no values for its parameters, and a prediction does not depend on them. */
function nulls(sql) {
  const bare = sql.replace(/\$\$[^]*?\$\$|'[^']*'|"[^"]*"|--.*|\/\*[^]*?\*\//g, ' ');
  const last = Math.max(0, ...[...bare.matchAll(/\$(\d{1,4})/g)].map((match) => match[1]));
  return Array(last || bare.split('?').length - 1).fill(null);
}

/** @param {(sql: string) => void} asked is told of a query that the user wants charted */
export function tradeoffCard(asked) {
  const sql = editor('Query to predict', 'SELECT …'), chart = plot(), words = h('p.note'), body = h('div');
  const caption = h('div.caption', 'Predicted time against staleness. Each point is a snapshot that the query could read now. Predictions are guesses until the query has been run a few times.');
  const form = h('form.statement.inline', { onsubmit(event) { event.preventDefault(); asked(sql.sql); } }, sql.element, h('button', { title: 'Ctrl-Enter' }, 'Predict'));
  const charting = latestOnly();

  function instead(content) {
    update(words);
    show(body, content);
  }

  return {
    element: card('What staleness buys', words, form, body),
    /** @param {string} query @param {object | undefined} goal @param {AbortSignal} visit */
    follow(query, goal, visit) {
      const signal = charting(visit);
      sql.sql = query;
      if (!query) return instead(empty('No query is chosen', 'Type one, to see how much quicker it would be on an older snapshot.'));
      let told;
      poll(everyMS, signal, async () => {
        const { curve } = await explain(query, signal, nulls(query));
        if (!body.contains(chart.element)) show(body, chart.element, caption);
        update(words, curveInWords(curve));
        chart.draw(curveChart(curve, goal));
        told = undefined;
      }, (error) => {
        if (error.code !== 'unreachable' && error.message !== told) instead(failure('There is no prediction', error));
        told = error.message;
      });
    },
  };
}
