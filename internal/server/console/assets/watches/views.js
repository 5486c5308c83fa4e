// The views, each of which can be watched as the server watches it.

import { h } from '../parts/dom.js';
import { link } from '../shell/address.js';

/** A view writes 0 for what it was not given. @returns {import('./session.js').Watch} */
export const watchOf = (view) => ({ sql: view.sql.trim(), tolerance: parseFloat(view.tolerance) > 0 ? String(view.tolerance) : '', delay: view.max_delay === '0s' ? '' : view.max_delay });

/** @param {import('./session.js').Watch | undefined} watched */
export function viewList(views, watched) {
  const entry = (view) => {
    const watch = watchOf(view), href = link('watches', watch);
    return h('a.entry', { href, title: view.sql, 'aria-current': href === link('watches', watched) && 'true' },
      h('span', view.name), h('small', watch.tolerance ? `± ${watch.tolerance}` : watch.delay || 'exact'));
  };
  return [h('h2', 'Views'), views.length > 0 ? views.map(entry) : h('p.note', 'None yet. A view is a watch that the server keeps: see ', h('code', 'hitherto view'), '.')];
}
