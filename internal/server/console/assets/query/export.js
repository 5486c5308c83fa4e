// Saves a whole answer as a file. The query is not run again, so the file is of the snapshot that is shown.

import { toCSV } from '../data/csv.js';
import { h } from '../parts/dom.js';

function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h('a', { href, download: name }).click();
  // Nothing tells when the browser has begun to read it.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * @param {import('./run.js').Answer} answer is whole
 * @param {(error: Error) => void} failed
 */
export function exportButtons({ whole, columns, summary }, failed) {
  const button = (format, make) => h('button', {
    type: 'button',
    async onclick({ currentTarget: self }) {
      if (self.ariaBusy) return;
      self.ariaBusy = 'true';
      await make().then((blob) => save(blob, `hitherto-${summary.snapshot.seq}.${format.toLowerCase()}`), failed);
      self.ariaBusy = null;
    },
  }, `Export ${format}`);
  return h('div.actions', button('CSV', () => toCSV(whole, columns, new AbortController().signal)), button('JSON', async () => whole));
}
