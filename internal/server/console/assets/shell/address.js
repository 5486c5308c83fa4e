// What a page shows is in its address, as #/page?name=value, so that a link can be shared. No server sees that part.

/** @typedef {Record<string, string>} Params */

/** Leaves out the parameters that are empty. */
export function link(page, params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return `#/${page}${query && '?'}${query}`;
}

/** @returns {{page: string, params: Params}} */
export function here() {
  const [, page = '', query = ''] = location.hash.match(/^#\/([^?]*)\??(.*)/) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Notes what the page now shows, without opening it again. Unless it replaces, Back undoes it. */
export function record(page, params, { replace = false } = {}) {
  const address = link(page, params);
  if (address === location.hash) return;
  history[replace ? 'replaceState' : 'pushState'](null, '', address);
  dispatchEvent(new Event('recorded'));
}
