// The numbers in a watch's answer, one of which is charted.

import { cellText, isNumeric, splitRow } from '../data/answer.js';

/** Only the numbers of the first rows are offered, and only so many of them. */
const offeredRows = 200, offeredNumbers = 400;

/**
 * Names each number by its column and its row's other cells, so that it keeps its name when rows come, go or move.
 * @returns {Map<string, string>} each name's number, as the server wrote it, with each row's last column first
 */
export function numbersOf({ columns, rows }) {
  const numbers = new Map(), seen = new Map();
  for (const row of rows.slice(0, offeredRows)) {
    const cells = splitRow(row).map((json, i) => cellText(json, columns[i]) ?? 'NULL');
    const words = cells.filter((_, i) => !isNumeric(columns[i])).join(', ').slice(0, 80);
    const repeat = seen.set(words, (seen.get(words) ?? 0) + 1).get(words);
    const which = words ? ` of ${words}${repeat > 1 ? ` (${repeat})` : ''}` : rows.length > 1 || repeat > 1 ? ` in row ${repeat}` : '';
    for (let i = columns.length - 1; i >= 0 && numbers.size < offeredNumbers; i--) {
      if (isNumeric(columns[i])) numbers.set(columns[i].name + which, cells[i]);
    }
  }
  return numbers;
}
