// A button that copies the page's address.

import { h } from '../parts/dom.js';

/** @param {() => void} prepare brings the address up to date with what has been typed */
export function shareButton(prepare) {
  const label = 'Copy link';
  const button = h('button.quiet', {
    type: 'button', 'aria-live': 'polite',
    async onclick() {
      prepare();
      // A page that is not on loopback has a clipboard only over TLS.
      const copied = await navigator.clipboard?.writeText(location.href).then(() => true, () => false);
      button.textContent = copied ? 'Copied' : 'Copy it from the address bar';
      setTimeout(() => { button.textContent = label; }, 2500);
    },
  }, label);
  return button;
}
