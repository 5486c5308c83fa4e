// The tables and views, beside the editor.

import { lookUp } from '../data/lookup.js';
import { h, show } from '../parts/dom.js';
import { quoteName } from '../parts/editor.js';

const systemTables = ['sources', 'rejects', 'storage', 'views', 'goals'].map((name) => `hitherto.${name}`);

// The engine's reserved words, and those that it takes for no column's name.
const reserved = new Set(`all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case cast check collate collation column
  concurrently constraint create cross default deferrable desc describe distinct do else end except false fetch for foreign freeze from full glob group having
  ilike in initially inner intersect into is isnull join lambda lateral leading left like limit natural not notnull null offset on only or order outer overlaps
  pivot pivot_longer pivot_wider placing positional primary qualify references returning right select semi show similar some summarize symmetric table
  tablesample then to trailing true union unique unpack unpivot using variadic verbose when where window with`.split(/\s+/));

/** Returns a name as SQL, in quotes if it needs them. */
const sqlName = (name) => /^[a-z_]\w*$/i.test(name) && !reserved.has(name.toLowerCase()) ? name : quoteName(name);

/** A query for a first look at a table. */
export const firstRows = (name) => `SELECT * FROM ${systemTables.includes(name) ? name : sqlName(name)} LIMIT 100`;

/** @param {{insert: (sql: string) => void, ask: (sql: string) => void}} editor */
export function catalog({ insert, ask }) {
  const element = h('aside.card.catalog', { 'aria-label': 'Tables' });

  async function listColumns(name, into) {
    try {
      const rows = await lookUp(`DESCRIBE ${systemTables.includes(name) ? name : quoteName(name)}`, [], AbortSignal.timeout(30_000));
      show(into, rows.map(([column, type, , key]) => h('button.column', { type: 'button', title: `Insert ${column}`, onclick: () => insert(sqlName(column)) },
        h('span', column), h('small', key === 'PRI' && 'key · ', type === 'VARCHAR' ? 'TEXT' : type === 'TIMESTAMP WITH TIME ZONE' ? 'TIMESTAMPTZ' : type))));
    } catch (error) {
      show(into, h('p.note', error.message));
    }
  }

  // To describe a view would count as a run of its query, so a view shows its SQL.
  function entry({ name, kind, sql }) {
    const body = h('div', sql && h('pre', sql));
    return h('details', { ontoggle: (event) => event.target.open && !sql && listColumns(name, body) },
      h('summary', h('span', { title: name }, name), h('small', kind)),
      body, h('button.quiet', { type: 'button', onclick: () => ask(firstRows(name)) }, 'Show rows'));
  }

  // An entry lasts as long as its definition, so that it stays open.
  let entries = new Map();
  const group = (title, items) => items.length > 0 && [h('h2', title), items.map((item) => entries.get(JSON.stringify(item)))];

  function draw(status) {
    const tables = status.tables.filter((t) => !systemTables.includes(t.name)).map(({ name, kind, definition }) => ({ name, kind, definition }))
      .sort((a, b) => a.name.localeCompare(b.name));
    const views = status.views.map(({ name, sql }) => ({ name, sql })), system = systemTables.map((name) => ({ name }));
    const keys = [...tables, ...views, ...system].map((item) => JSON.stringify(item));
    if (keys.length === entries.size && keys.every((key) => entries.has(key))) return;
    entries = new Map(keys.map((key) => [key, entries.get(key) ?? entry(JSON.parse(key))]));
    show(element, group('Tables', tables) || [h('h2', 'Tables'), h('p.note', 'None yet.')], group('Views', views), group('System', system));
  }
  return { element, draw };
}
