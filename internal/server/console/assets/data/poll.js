// Waiting and repeating, for as long as a signal allows.

/** Resolves after some milliseconds, or at once when the signal ends. */
export const pause = (ms, signal) => new Promise((resolve) => {
  const end = () => {
    clearTimeout(timer);
    signal.removeEventListener('abort', end);
    resolve();
  };
  const timer = setTimeout(end, signal.aborted ? 0 : ms);
  signal.addEventListener('abort', end);
});

/** Resolves once the tab can be seen. */
async function seen() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true }));
  }
}

/** Does some work whenever the tab can be seen. The signal that the work gets ends when the tab is hidden. */
export async function whileSeen(signal, work) {
  for (await seen(); !signal.aborted; await seen()) {
    const hidden = new AbortController(), either = AbortSignal.any([signal, hidden.signal]);
    document.addEventListener('visibilitychange', () => hidden.abort(), { signal: either });
    await work(either);
  }
}

// However slow the work is, a poll keeps the server busy for at most a tenth of the time, within reason.
const restFactor = 9, longestRestMS = 15_000;

/**
 * Does some work again and again, but not in a hidden tab.
 * @param {number} everyMS
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} work
 * @param {(error: Error) => void} failed
 */
export async function poll(everyMS, signal, work, failed) {
  while (!signal.aborted) {
    const began = performance.now();
    await work().catch((error) => signal.aborted || failed(error));
    await pause(Math.max(everyMS, Math.min(longestRestMS, restFactor * (performance.now() - began))), signal);
    await seen();
  }
}

/** Returns a function that gives out signals, each of which ends the one before. It ends too with `parent`, if that is given. */
export function latestOnly() {
  let current = new AbortController();
  return (/** @type {AbortSignal=} */ parent) => {
    current.abort();
    current = new AbortController();
    return parent ? AbortSignal.any([parent, current.signal]) : current.signal;
  };
}
