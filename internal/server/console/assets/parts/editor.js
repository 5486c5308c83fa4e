// A field for SQL: a plain textarea, over a coloured copy of its text that also gives it its height.

import { h } from './dom.js';

const keywords = `add all alter and anti as asc asof between by case cast check column create cross default delete desc describe distinct drop else end
  except exists false filter from full group having if ilike in inner insert intersect interval into is join key left like limit not null nulls offset on or
  order outer over partition pivot primary qualify recursive right select semi set show table tables then true union using values when where window with`.split(/\s+/);

const token = /(?<comment>--.*|\/\*[^]*?(?:\*\/|$))|(?<string>'[^']*'?)|"[^"]*"?|(?<number>\b\d[\d._]*\b)|(?<word>\w+)|[^]/g;

/** Longer text would make each key slow. */
const longestColoured = 20_000;

// These are text nodes as they are, since the copy has to take just the room that the textarea's text does.
function colour(sql) {
  if (sql.length > longestColoured) return [new Text(sql)];
  return [...sql.matchAll(token)].map(({ 0: text, groups }) => {
    const kind = keywords.includes(groups.word?.toLowerCase()) ? 'keyword' : ['comment', 'string', 'number'].find((name) => groups[name]);
    return kind ? h(`span.${kind}`, new Text(text)) : new Text(text);
  });
}

/** Quotes a name for SQL. */
export const quoteName = (name) => `"${name.replaceAll('"', '""')}"`;

/** Makes an editor, which submits its form at Ctrl-Enter. */
export function editor(label, placeholder) {
  const copy = h('pre', { 'aria-hidden': 'true' });
  const paint = () => {
    copy.replaceChildren(...colour(field.value + '\n'));
    copy.normalize();
  };
  const field = h('textarea', {
    'aria-label': label, placeholder, rows: 1, spellcheck: 'false', autocapitalize: 'off', autocomplete: 'off', 'data-main-field': true,
    oninput: paint,
    onkeydown(event) {
      if (event.key !== 'Enter' || !event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      field.form.requestSubmit();
    },
  });
  return {
    element: h('div.editor', h('div', copy, field)),
    get sql() {
      return field.value.trim();
    },
    set sql(text) {
      field.value = text;
      paint();
    },
    focus: () => field.focus(),
    /** Puts text in place of the selection. */
    insert(text) {
      field.focus();
      // Only the old command leaves undo working.
      if (!document.execCommand('insertText', false, text)) field.setRangeText(text, field.selectionStart, field.selectionEnd, 'end');
      paint();
    },
  };
}
