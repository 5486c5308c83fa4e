// Reads an answer as it arrives. Rows stay the text that the server wrote: JSON.parse would round their numbers.

import { Failure } from './request.js';

/** @typedef {{name: string, type: string}} Column */

const [QUOTE, BACKSLASH, COMMA, OPEN, CLOSE, OPEN_BRACE, CLOSE_BRACE] = [...'"\\,[]{}'].map((c) => c.charCodeAt(0));

/** Follows the nesting of JSON, a character at a time. */
class Nesting {
  depth = 0;
  #quoted = false;
  #escaped = false;

  /** Returns whether the character is outside all strings. */
  take(code) {
    if (this.#quoted) {
      this.#quoted = this.#escaped || code !== QUOTE;
      this.#escaped = !this.#escaped && code === BACKSLASH;
      return false;
    }
    if (code === QUOTE) this.#quoted = true;
    else if (code === OPEN || code === OPEN_BRACE) this.depth++;
    else if (code === CLOSE || code === CLOSE_BRACE) this.depth--;
    return !this.#quoted;
  }
}

// The answer is an object, its rows an array in that, and a row an array in that.
const IN_ANSWER = 1, IN_ROWS = 2, IN_ROW = 3;

export class AnswerParser {
  /** @type {Column[] | undefined} is set before the first row. */
  columns;
  #onRow;
  #nesting = new Nesting();
  #pastRows = false;
  /** The start of whichever part is unfinished. */
  #held = '';

  /** @param {(row: string) => void} onRow gets each row as JSON */
  constructor(onRow) {
    this.#onRow = onRow;
  }

  /** Throws if the server says that the query has failed. @param {string} text */
  push(text) {
    const nesting = this.#nesting;
    let from = 0;
    const cut = (to) => {
      const part = this.#held + text.slice(from, to);
      this.#held = '';
      from = to;
      return part;
    };
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      if (!nesting.take(code) || this.#pastRows) continue;
      if (!this.columns) {
        if (code === OPEN && nesting.depth === IN_ROWS && (this.#held + text.slice(0, i)).endsWith('"rows":')) {
          this.columns = JSON.parse(cut(i + 1) + ']}').columns;
        }
      } else if (code === OPEN && nesting.depth === IN_ROW) {
        this.#held = '';
        from = i;
      } else if (code === CLOSE && nesting.depth === IN_ROWS) {
        this.#onRow(cut(i + 1));
      } else if (nesting.depth === IN_ANSWER) {
        cut(i + 1);
        this.#pastRows = true;
      }
    }
    this.#held += text.slice(from);
    // After an error the server leaves the JSON open.
    const error = nesting.depth === IN_ANSWER && this.#fields('}')?.error;
    if (error) throw new Failure('broken', error.message);
  }

  #fields(ending) {
    try {
      return this.#pastRows ? JSON.parse(`{"rows":null${this.#held}${ending}`) : undefined;
    } catch {
      return undefined;
    }
  }

  /** Returns the fields that follow the rows, or throws if the answer is not whole. */
  finish() {
    const fields = this.#fields('');
    if (!fields) throw new Failure('broken', 'The connection was lost.');
    return fields;
  }
}

/** Parses an answer, or a watch's value, that is all there. */
export function parseAnswer(text) {
  const rows = [];
  const parser = new AnswerParser((row) => rows.push(row));
  parser.push(text);
  return { ...parser.finish(), columns: parser.columns, rows };
}

/** Returns the JSON of each cell of a row. @param {string} row */
export function splitRow(row) {
  const nesting = new Nesting(), cells = [];
  for (let i = 0, from = 1; i < row.length; i++) {
    const code = row.charCodeAt(i);
    if (nesting.take(code) && (nesting.depth === 0 || nesting.depth === 1 && code === COMMA)) {
      cells.push(row.slice(from, i).trim());
      from = i + 1;
    }
  }
  return cells;
}

/**
 * Returns a cell without JSON's quotes, except in a JSON column; or null for NULL.
 * @param {string} json @param {Column} column
 */
export function cellText(json, column) {
  if (json === 'null') return null;
  return json[0] === '"' && column.type !== 'JSON' ? JSON.parse(json) : json;
}

/** @param {Column} column */
export const isNumeric = (column) => /^(\w*INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\))$/.test(column.type);
