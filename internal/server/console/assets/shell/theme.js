// Light or dark: as the system has it, until the user asks for the other.

const key = 'hitherto.theme';
const system = matchMedia('(prefers-color-scheme: dark)');

/** A browser may refuse a page its storage. The choice then lasts until the page is closed. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function offerThemes(button) {
  let chosen = withStorage((storage) => storage.getItem(key));
  const usual = () => system.matches ? 'dark' : 'light';
  const other = () => (chosen ?? usual()) === 'dark' ? 'light' : 'dark';
  function apply() {
    document.documentElement.style.colorScheme = chosen ?? '';
    button.textContent = other() === 'dark' ? 'Dark' : 'Light';
    button.ariaLabel = `Switch to the ${other()} theme`;
  }
  button.onclick = () => {
    chosen = other() === usual() ? null : other();
    withStorage((storage) => chosen ? storage.setItem(key, chosen) : storage.removeItem(key));
    apply();
  };
  system.onchange = apply;
  apply();
}
