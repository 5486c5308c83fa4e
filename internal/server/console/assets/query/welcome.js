// What the page shows before any statement has run.

import { h } from '../parts/dom.js';
import { link } from '../shell/address.js';
import { firstRows } from './catalog.js';

const mostSuggestions = 6;

const firstTable = "CREATE TABLE activity (\n  host TEXT PRIMARY KEY,\n  state TEXT,\n  seen TIMESTAMPTZ\n) WITH (source = 'host', time = 'seen')";

/** @param {(sql: string) => void} write puts a statement in the editor */
export function welcome(status, write) {
  if (status.tables.length === 0) {
    return h('section.card', h('div.empty', h('strong', 'There are no tables yet'),
      h('p', 'Load a file with ', h('code', 'hitherto load FILE --table NAME'), ', or follow a log with ', h('code', 'hitherto-agent'), '.'),
      h('button', { type: 'button', onclick: () => write(firstTable) }, 'Start from a CREATE TABLE')));
  }
  const suggestions = [...status.goals.filter((g) => !g.automatic).map((g) => g.sql), ...status.tables.map((t) => firstRows(t.name))];
  return h('section.card', h('div.empty', h('strong', 'Ask a question'),
    h('p', 'Each answer comes with the sources that could change it, and how far behind each is. Try one of these:'),
    h('div.suggestions', [...new Set(suggestions)].slice(0, mostSuggestions).map((sql) => h('a', { href: link('query', { sql }) }, sql)))));
}
