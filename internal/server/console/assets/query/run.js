// Runs a statement, and keeps as much of its answer as a tab can hold.

import { AnswerParser } from '../data/answer.js';
import { pieces, request } from '../data/request.js';

/** The rows that can be leafed through. An export has all. */
const shownRows = 10_000;

/** An answer of more bytes is abandoned. */
export const keptBytes = 128 << 20;

/** The sources of each group that the report lists, and so that its picture draws. */
const listedSources = 100_000;

/**
 * @typedef {object} Answer
 * @property {import('../data/answer.js').Column[]} columns
 * @property {string[]} rows are the first of `total`
 * @property {number} total
 * @property {object} [summary] is the fields that follow the rows. It and `whole` are missing if the answer was too large.
 * @property {Blob} [whole] is the answer as the server sent it
 */

/**
 * @param {{sql: string, staleness: string}} statement
 * @param {AbortSignal} signal cancels it on the server too
 * @param {(rows: number) => void} progress
 * @returns {Promise<Answer>}
 */
export async function run({ sql, staleness }, signal, progress) {
  const response = await request('v1/query', { body: { sql, max_staleness: staleness || undefined, list: listedSources }, signal });
  const rows = [], kept = [], decoder = new TextDecoder();
  let total = 0, size = 0;
  const parser = new AnswerParser((row) => ++total <= shownRows && rows.push(row));
  for await (const piece of pieces(response.body, signal)) {
    if ((size += piece.length) > keptBytes) return { columns: parser.columns, rows, total };
    kept.push(piece);
    parser.push(decoder.decode(piece, { stream: true }));
    progress(total);
  }
  return { columns: parser.columns, rows, total, summary: parser.finish(), whole: new Blob(kept, { type: 'application/json' }) };
}
