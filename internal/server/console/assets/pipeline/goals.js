// The goals, and how each stands.

import { h } from '../parts/dom.js';
import { duration, milliseconds } from '../parts/format.js';
import { badge, card, empty, table } from '../parts/widgets.js';
import { link } from '../shell/address.js';

const tones = { met: 'good', at_risk: 'warning', given_up: 'bad' };

/** @param {string | undefined} charted names the goal whose curve is shown */
export function goalsCard(goals, charted) {
  if (goals.length === 0) {
    return card('Goals', null, empty('There are no goals',
      ['A query becomes one at its third run. To have it quick from its first, use ', h('code', 'hitherto goal add'), '.']));
  }
  return card('Goals', h('span.note', 'Choose one to see its curve'),
    table('Goals', ['Goal', 'State', '>Priority', '>Staleness', '>Target', '>Predicted', 'Query'], goals.map((g) => [
      h('a.name', { href: link('pipeline', { goal: g.name }), 'aria-current': g.name === charted && 'true' }, g.name),
      [badge(tones[g.state], g.state.replace('_', ' ')), g.why && h('p.note.prose', g.why)],
      g.automatic ? 'automatic' : String(g.priority), duration(g.max_staleness_seconds),
      g.target_latency_ms > 0 ? milliseconds(g.target_latency_ms) : 'none', milliseconds(g.predicted_ms),
      h('code.clipped', { title: g.sql }, g.sql.replace(/\s+/g, ' ')),
    ])));
}
