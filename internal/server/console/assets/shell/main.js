// Starts the console, and shows the page that the address names.

import { latestOnly } from '../data/poll.js';
import { startAsking } from '../data/status.js';
import { h, show } from '../parts/dom.js';
import { empty } from '../parts/widgets.js';
import { pipelinePage } from '../pipeline/page.js';
import { queryPage } from '../query/page.js';
import { sourcesPage } from '../sources/page.js';
import { watchesPage } from '../watches/page.js';
import { here, link } from './address.js';
import { showContact } from './contact.js';
import { listenToKeys } from './keys.js';
import { offerThemes } from './theme.js';

/**
 * @typedef {object} Page
 * @property {string} title
 * @property {Element} element
 * @property {(params: import('./address.js').Params, signal: AbortSignal) => void} open shows an address, until the signal ends
 * @property {() => boolean} [cancel] stops what runs, and says whether anything did
 */

/** @type {Map<string, Page>} */
const pages = new Map([['query', queryPage()], ['sources', sourcesPage()], ['pipeline', pipelinePage()], ['watches', watchesPage()]]);
const tabs = new Map([...pages].map(([name, page]) => [name, h('a', { href: link(name) }, page.title)]));
const main = document.querySelector('main');
const visit = latestOnly();

const pageName = () => here().page || 'query';

/** A tab leads back to what its page last showed. */
const remember = () => tabs.get(pageName())?.setAttribute('href', link(pageName(), here().params));

function open() {
  const page = pages.get(pageName()), signal = visit();
  for (const [name, tab] of tabs) tab.ariaCurrent = name === pageName() ? 'page' : null;
  remember();
  document.title = `${page?.title ?? 'Not found'} · Hitherto`;
  if (!page) return show(main, empty('The console has no such page', 'Choose one of those above.'));
  if (!page.element.isConnected) show(main, h('h1.unseen', page.title), page.element);
  page.open(here().params, signal);
}

show(document.querySelector('nav'), [...tabs.values()]);
offerThemes(document.querySelector('#theme'));
listenToKeys([...tabs.values()], () => pages.get(pageName())?.cancel?.());
showContact(document.querySelector('#server'), document.querySelector('#outage'));
startAsking();
addEventListener('hashchange', open);
addEventListener('recorded', remember);
open();
