// Says whether the server is there.

import { askNow, onContact } from '../data/status.js';
import { h, update } from '../parts/dom.js';
import { clock, number } from '../parts/format.js';

export function showContact(summary, outage) {
  onContact(({ status, heard, lost }) => {
    document.body.classList.toggle('lost', Boolean(lost));
    summary.title = status ? `Hitherto ${status.version}` : '';
    update(summary, h('i', { class: lost ? 'bad' : 'good' }), h('span', lost ? 'No contact' : `Upload ${number(status.seq)}`));
    update(outage, lost && h('div.outage',
      h('span', h('strong', 'The server is not answering. '), heard && `What you see is from ${clock(heard)} or before. `, 'The console keeps trying.'),
      h('button', { type: 'button', onclick: askNow }, 'Try now')));
  });
}
