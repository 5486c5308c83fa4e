// The keys that work on every page. The page's own list of them is in index.html.

/**
 * @param {HTMLAnchorElement[]} tabs
 * @param {() => boolean | undefined} cancel
 */
export function listenToKeys(tabs, cancel) {
  const showKeys = () => document.querySelector('#keys').showModal();
  document.querySelector('#show-keys').onclick = showKeys;
  const actions = new Map([
    ['?', showKeys],
    ['/', () => document.querySelector('[data-main-field]')?.focus()],
    ...tabs.map((tab, i) => [String(i + 1), () => { tab.focus(); tab.click(); }]),
  ]);
  addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || document.querySelector('dialog[open]')) return;
    const typing = event.target.matches('textarea, select, input:not([type=radio], [type=checkbox])');
    if (event.key === 'Escape') {
      if (!cancel() && typing) event.target.blur();
    } else if (!typing && actions.has(event.key)) {
      event.preventDefault();
      actions.get(event.key)();
    }
  });
}
