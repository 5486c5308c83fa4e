// The control for how stale an answer may be.

import { h } from '../parts/dom.js';

const usual = ['', '10s', '1m', '5m', '1h'];

export function stalenessControl() {
  const choice = (value) => h('label', h('input', { type: 'radio', name: 'staleness', value }), h('span', value || 'Fresh'));
  const choices = h('div.segments', usual.map(choice));
  const inputs = () => [...choices.querySelectorAll('input')];
  return {
    element: h('div.field', {
      role: 'radiogroup', 'aria-label': 'Staleness', title: 'The answer may leave out uploads that are younger than this, if that makes it quicker.',
    }, h('span', 'Staleness'), choices),
    get value() {
      return inputs().find((input) => input.checked).value;
    },
    /** A link may ask for any duration, which becomes one more choice. */
    set value(duration) {
      choices.children[usual.length]?.remove();
      if (!usual.includes(duration)) choices.append(choice(duration));
      inputs().at(usual.indexOf(duration)).checked = true;
    },
  };
}
