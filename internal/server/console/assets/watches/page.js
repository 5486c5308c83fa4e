// The Watches page: a live query, the views, and the relays.

import { latestOnly, poll, whileSeen } from '../data/poll.js';
import { requestJSON } from '../data/request.js';
import { onStatus } from '../data/status.js';
import { h, show, update } from '../parts/dom.js';
import { editor } from '../parts/editor.js';
import { empty, failure } from '../parts/widgets.js';
import { record } from '../shell/address.js';
import { shareButton } from '../shell/share.js';
import { liveView } from './live.js';
import { relaysCard } from './relays.js';
import { Session } from './session.js';
import { viewList, watchOf } from './views.js';

const frameMS = 200, relaysEveryMS = 3000;

const idle = () => h('section.card', empty('Watch a query',
  'Its answer is pushed whenever a number has moved by more than the tolerance, so silence means “within the bound”.'));

/** @returns {import('../shell/main.js').Page} */
export function watchesPage() {
  const sql = editor('Query to watch', 'SELECT count(*) FROM …');
  const tolerance = h('input', { placeholder: '80 or 1%' }), delay = h('input', { placeholder: 'none' });
  const stopButton = h('button', { type: 'button', hidden: true, onclick: stop }, 'Stop');
  const output = h('div.stack'), relays = h('div.stack'), views = h('aside.card.catalog', { 'aria-label': 'Views' });
  const watching = latestOnly();
  let visit, view, watched, knownViews = [];

  const typed = () => ({ sql: sql.sql, tolerance: tolerance.value.trim(), delay: delay.value.trim() });

  function stop() {
    watching();
    view?.stop();
    view = undefined;
    if (document.activeElement === stopButton) sql.focus();
    stopButton.hidden = true;
  }

  /** The server watches only queries, so a link can do no harm here. */
  function start(watch) {
    stop();
    [sql.sql, tolerance.value, delay.value, watched] = [watch.sql, watch.tolerance, watch.delay, watch];
    update(views, viewList(knownViews, watched));
    if (!watch.sql) return show(output, idle());
    const signal = watching(visit), session = new Session(watch), live = liveView(session);
    [view, stopButton.hidden] = [live, false];
    show(output, live.element);
    const failed = (error) => {
      stop();
      show(output, failure('This cannot be watched', error));
    };
    poll(frameMS, signal, async () => live.draw(), failed);
    // A browser has six connections to a server for all its tabs, so a hidden tab gives its own back.
    whileSeen(signal, (seen) => session.run(seen)).catch(failed);
  }

  function submit(event) {
    event.preventDefault();
    if (!sql.sql) return sql.focus();
    record('watches', typed());
    start(typed());
  }

  const form = h('form.card.statement', { onsubmit: submit }, sql.element, h('div.toolbar',
    h('button.primary', { title: 'Ctrl-Enter' }, 'Watch'),
    h('div.fields',
      h('label.field', { title: 'How far each number may be off' }, h('span', 'Tolerance'), tolerance),
      h('label.field', { title: 'How long a change may wait, such as 5s' }, h('span', 'Max delay'), delay)),
    stopButton, h('span.spacer'), shareButton(() => record('watches', typed()))));

  return {
    title: 'Watches',
    element: h('div.page.beside', h('div.stack', form, output, relays), views),
    open(params, signal) {
      visit = signal;
      start({ sql: params.sql?.trim() ?? '', tolerance: params.tolerance ?? '', delay: params.delay ?? '' });
      let untouched = true;
      onStatus((status) => {
        knownViews = status.views;
        if (untouched && !sql.sql && knownViews.length > 0) start(watchOf(knownViews[0]));
        untouched = false;
        update(views, viewList(knownViews, watched));
      }, signal);
      poll(relaysEveryMS, signal, async () => update(relays, relaysCard(await requestJSON('v1/relay/trees', { signal }))),
        (error) => error.code !== 'unreachable' && update(relays, failure('The relays cannot be listed', error)));
    },
  };
}
