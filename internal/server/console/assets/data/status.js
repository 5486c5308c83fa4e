// The server's status and its views, asked for once for all pages.

import { poll } from './poll.js';
import { requestJSON } from './request.js';

const everyMS = 2000, patienceMS = 10_000;

const news = new EventTarget();

/** @type {{status?: object, heard?: number, lost?: boolean}} `status` is that of /v1/status, with `views`. */
let latest = {};

function publish(state) {
  latest = state;
  news.dispatchEvent(new Event('change'));
}

let asked = 0, answered = 0;

async function ask() {
  const number = ++asked, signal = AbortSignal.timeout(patienceMS);
  const [status, { views }] = await Promise.all([requestJSON('v1/status', { signal }), requestJSON('v1/views', { signal })]);
  if (number < answered) return;
  answered = number;
  publish({ status: { ...status, views }, heard: Date.now() });
}

const lose = () => publish({ ...latest, lost: true });

export const startAsking = () => poll(everyMS, new AbortController().signal, ask, lose);

/** Asks out of turn. */
export const askNow = () => ask().catch(lose);

/** Calls back with the latest status, if there is one, and with each that follows. */
export function onStatus(callback, signal) {
  const tell = () => latest.status && callback(latest.status);
  news.addEventListener('change', () => latest.lost || tell(), { signal });
  tell();
}

/** Calls back each time that the server has answered, or failed to. */
export const onContact = (callback) => news.addEventListener('change', () => callback(latest));
