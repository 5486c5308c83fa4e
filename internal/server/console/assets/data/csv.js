// Writes CSV as `hitherto query --output csv` does, byte for byte.

import { AnswerParser, cellText, splitRow } from './answer.js';
import { pieces } from './request.js';

/** Puts a quote before text that a spreadsheet would run as a formula. */
const defuse = (text) => /^[=+\-@\t\r]/.test(text) && !/^([^\n]|[-+][\d.]+)$/.test(text) ? `'${text}` : text;

// Some spreadsheets split at semicolons and tabs, which would start a new cell in mid-text.
const field = (text) => /^$|[,;\t"\r\n]|^\p{White_Space}|\p{White_Space}$/u.test(text) ? `"${text.replaceAll('"', '""')}"` : text;

function cellField(json, column) {
  const text = cellText(json, column);
  if (text === null) return '';
  return field(column.type === 'TEXT' || column.type === 'BYTEA' ? defuse(text) : text);
}

/**
 * @param {Blob} answer as the server sent it
 * @param {import('./answer.js').Column[]} columns
 * @param {AbortSignal} signal
 */
export async function toCSV(answer, columns, signal) {
  const parts = [columns.map((c) => field(defuse(c.name))).join(',') + '\n'];
  const decoder = new TextDecoder(), encoder = new TextEncoder();
  let lines = '';
  const parser = new AnswerParser((row) => {
    lines += splitRow(row).map((json, i) => cellField(json, columns[i])).join(',') + '\n';
  });
  for await (const piece of pieces(answer.stream(), signal)) {
    parser.push(decoder.decode(piece, { stream: true }));
    parts.push(encoder.encode(lines));
    lines = '';
  }
  parser.finish();
  return new Blob(parts, { type: 'text/csv' });
}
