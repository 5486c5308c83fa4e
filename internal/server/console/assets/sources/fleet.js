// Counts and lists the sources on the server, so that a fleet of any size costs the browser one page.

import { lookUp } from '../data/lookup.js';
import { DAY, HOUR, MINUTE, YEAR } from '../parts/format.js';

export const pageSize = 50;

/** Bands of lag, each up to so many seconds. The names are for addresses. */
export const bands = [
  ['10s', 10], ['1m', MINUTE], ['10m', 10 * MINUTE], ['1h', HOUR], ['6h', 6 * HOUR], ['1d', DAY], ['7d', 7 * DAY], ['30d', 30 * DAY], ['1y', YEAR],
].map(([name, seconds]) => ({ name, seconds, label: `< ${name}` })).concat({ name: 'older', label: '≥ 1y' }, { name: 'never', label: 'never' });

export const orders = new Map([
  ['', { label: 'Stalest first', sql: "state = 'retired', state = 'ended', recency NULLS FIRST, source" }],
  ['recent', { label: 'Most recent first', sql: 'recency DESC NULLS LAST, source' }],
  ['name', { label: 'By name', sql: 'source' }],
]);

const band = `CASE WHEN recency IS NULL THEN 'never' ${
  bands.filter((b) => b.seconds).map((b) => `WHEN lag < ${b.seconds} THEN '${b.name}'`).join(' ')} ELSE 'older' END`;

const matching = `(
  SELECT *, ${band} AS band
  FROM (SELECT *, (epoch_ms(now()) - epoch_ms(recency)) / 1000 AS lag FROM hitherto.sources)
  WHERE $1 = '' OR contains(lower(source), lower($1)))`;

/** @typedef {{search: string, state: string, lag: string, order: string, page: number}} Filter where pages count from 0 */

/** Returns the counts of the sources that the search finds, and the page of those that the whole filter does. @param {Filter} filter */
export async function askFleet({ search, state, lag, order, page }, signal) {
  const [counts, rows] = await Promise.all([
    lookUp(`SELECT state, band, count(*) FROM ${matching} GROUP BY ALL`, [search], signal),
    lookUp(`SELECT source, state, recency, lag, last_contact, problem FROM ${matching} WHERE $2 IN ('', state) AND $3 IN ('', band)
      ORDER BY ${orders.get(order).sql} LIMIT ${pageSize} OFFSET $4`, [search, state, lag, page * pageSize], signal),
  ]);
  return {
    /** Counts those in a state and a band. An empty name stands for any. */
    count: (inState, inBand) => counts.reduce((sum, [s, b, n]) => sum + (['', s].includes(inState) && ['', b].includes(inBand) ? n : 0), 0),
    sources: rows.map(([source, state, recency, lag, lastContact, problem]) => ({ source, state, recency, lag, lastContact, problem })),
  };
}
