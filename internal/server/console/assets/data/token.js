// The token that a server may ask for. It is kept for as long as the tab, and never in a link.

const key = 'hitherto.token';

/** A browser may refuse a page its storage. */
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let current = withStorage((storage) => storage.getItem(key)) ?? '';
let asking = null;

export const token = () => current;

/** Resolves once there is another token than one that was refused. All who wait share one question. */
export async function replaceToken(refused) {
  if (refused !== current) return;
  await (asking ??= new Promise((resolve) => {
    const dialog = document.querySelector('#token'), form = dialog.querySelector('form');
    dialog.querySelector('[role=alert]').textContent = refused && 'The server did not accept that token.';
    form.onsubmit = () => {
      current = form.elements.secret.value.trim();
      withStorage((storage) => storage.setItem(key, current));
    };
    dialog.onclose = () => {
      form.reset();
      asking = null;
      resolve();
    };
    dialog.showModal();
  }));
}
