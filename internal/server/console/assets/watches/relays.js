// The trees in which relays pass values on.

import { h } from '../parts/dom.js';
import { count, figure, number } from '../parts/format.js';
import { card, empty, notice } from '../parts/widgets.js';

const node = (name, note, fed = []) => h('li',
  h('div.node', h('span.name', { title: name }, name), h('small', note)),
  fed.length > 0 && h('ul', fed.map((relay) => node(relay.url.replace(/^http:\/\//, ''), `± ${figure(relay.tolerance)}`, relay.fed))));

function tree({ items, item_count: total, fed }) {
  return h('figure.tree',
    h('figcaption', h('strong', count(total, 'number')), h('span.note', items.join(', '), total > items.length && ', …')),
    h('div.scroller', h('ul', node('server', 'exact', fed))));
}

/** Takes what /v1/relay/trees answers. */
export function relaysCard({ relays, trees, tree_count: total }) {
  if (relays.length === 0) {
    return card('Relay trees', null, empty('No relay has joined',
      ['A relay holds some numbers at a tolerance, and serves watches in the server’s place. Start one with ', h('code', 'hitherto relay --config FILE'), '.']));
  }
  return card('Relay trees', h('span.note', `${count(relays.length, 'relay')} in ${count(total, 'tree')}`),
    relays.filter((r) => r.problems).map((r) => notice('warning', `A hold of ${r.url} comes to nothing`, r.problems.map((problem) => h('p', problem)))),
    h('div.trees', trees.map(tree)),
    h('div.caption', 'Numbers that the same relays hold share a tree, with tighter relays feeding looser ones.',
      total > trees.length && ` These are the ${number(trees.length)} largest.`));
}
