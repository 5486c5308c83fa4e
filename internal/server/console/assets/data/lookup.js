// The queries that the console asks for itself.

import { requestJSON } from './request.js';

/**
 * Returns the rows of a small answer whose numbers may be rounded.
 * It must read only system tables: a query on any other becomes a goal of the pipeline if it is repeated.
 */
export async function lookUp(sql, params, signal) {
  return (await requestJSON('v1/query', { body: { sql, params, report: 'off' }, signal })).rows;
}

/** Explains a query without running it. The server refuses any statement that is not a query, with "bad_request". */
export function explain(sql, signal, params = []) {
  // Even to explain it, the server prepares the snapshot's files, so let it take the cheapest.
  return requestJSON('v1/explain', { body: { sql, params, report: 'off', max_staleness: '365d' }, signal });
}
