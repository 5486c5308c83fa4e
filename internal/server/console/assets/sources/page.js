// The Sources page: the fleet by recency.

import { latestOnly, pause, poll } from '../data/poll.js';
import { h, update } from '../parts/dom.js';
import { clock, duration } from '../parts/format.js';
import { badge, empty, failure, pager, table } from '../parts/widgets.js';
import { record } from '../shell/address.js';
import { askFleet, bands, orders, pageSize } from './fleet.js';
import { overview, states } from './overview.js';

const everyMS = 3000, typingMS = 150;

/** @returns {import('./fleet.js').Filter} */
function readFilter({ search = '', state, lag, order, page }) {
  return {
    search, state: states.has(state) ? state : '', lag: bands.some((b) => b.name === lag) ? lag : '', order: orders.has(order) ? order : '',
    page: /^[1-9]\d{0,8}$/.test(page) ? page - 1 : 0,
  };
}

const instant = (time) => time ? h('time', { datetime: time, title: time }, clock(time)) : h('span.note', 'never');

function listing(sources) {
  const troubled = sources.some((s) => s.problem);
  return table('Sources', ['Source', 'State', '>Behind', 'Recency', 'Last contact', ...(troubled ? ['Problem'] : [])], sources.map((s) => [
    h('span.name', { title: s.source }, s.source), badge(states.get(s.state).tone, s.state), s.recency && duration(s.lag), instant(s.recency), instant(s.lastContact),
    ...(troubled ? [h('span.prose', s.problem)] : []),
  ]));
}

const noSources = () => empty('No source has reported yet',
  ['A source becomes known with its first upload, from ', h('code', 'hitherto-agent'), ', ', h('code', 'hitherto load'), ' or an HTTP client.'],
  ['To have reports name one as missing until then, use ', h('code', 'hitherto sources expect NAME'), '.']);

/** @returns {import('../shell/main.js').Page} */
export function sourcesPage() {
  const summary = h('div.stack'), list = h('div', empty('Counting the sources…')), trouble = h('div.stack');
  const search = h('input', {
    type: 'search', placeholder: 'Search by name', 'aria-label': 'Search by name', spellcheck: 'false', 'data-main-field': true,
    oninput: () => narrow({ search: search.value }, typingMS),
  });
  const order = h('select', { 'aria-label': 'Order', onchange: () => narrow({ order: order.value }) },
    [...orders].map(([value, { label }]) => h('option', { value }, label)));
  const asking = latestOnly();
  let filter, visit;

  function draw({ count, sources }) {
    const total = count(filter.state, filter.lag), lastPage = Math.max(0, Math.ceil(total / pageSize) - 1);
    if (filter.page > lastPage) return narrow({ page: lastPage });
    const clear = h('button', { type: 'button', onclick: () => narrow({ search: '', state: '', lag: '' }) }, 'Show all sources');
    const any = filter.search !== '' || count('', '') > 0, nothing = any ? empty('No source matches', clear) : noSources();
    update(trouble);
    update(summary, any && overview(count, filter, narrow));
    update(list, total === 0 ? nothing : [listing(sources), pager(filter.page, pageSize, total, (page) => narrow({ page }))]);
    list.ariaBusy = null;
  }

  async function follow(delayMS) {
    const signal = asking(visit);
    if (search.value !== filter.search) search.value = filter.search;
    order.value = filter.order;
    list.ariaBusy = 'true';
    await pause(delayMS, signal);
    // That the server is away is said once, above all pages.
    poll(everyMS, signal, async () => draw(await askFleet(filter, signal)),
      (error) => update(trouble, error.code !== 'unreachable' && failure('The sources cannot be listed', error)));
  }

  function narrow(change, delayMS = 0) {
    filter = { ...filter, page: 0, ...change };
    record('sources', { ...filter, page: filter.page > 0 ? String(filter.page + 1) : '' }, { replace: true });
    follow(delayMS);
  }

  return {
    title: 'Sources',
    element: h('div.page.stack', trouble, summary, h('section.card.sources', { 'aria-label': 'Sources' }, h('div.card-head', search, order), list)),
    open(params, signal) {
      [filter, visit] = [readFilter(params), signal];
      follow(0);
    },
  };
}
