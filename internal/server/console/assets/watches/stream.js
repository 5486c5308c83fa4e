// Follows a watch's events, and connects again when they stop.

import { pause } from '../data/poll.js';
import { pieces, request } from '../data/request.js';

/** The server speaks every three seconds. */
const silenceMS = 10_000, retryMS = 1000;

/**
 * @typedef {object} Listener
 * @property {(json: string, count: number) => void} value gets the last of `count` values that came together. The first of a connection counts as none.
 * @property {(reason: string) => void} degraded says that the bound does not hold until the next value
 */

async function listen(body, signal, listener) {
  const silence = new AbortController(), either = AbortSignal.any([signal, silence.signal]);
  const response = await request('v1/watch', { body, signal: either });
  const decoder = new TextDecoder();
  let unfinished = '', count = -1, timer;
  try {
    for await (const piece of pieces(response.body, either)) {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(new Error('The server has fallen silent.')), silenceMS);
      const events = (unfinished + decoder.decode(piece, { stream: true })).split('\n\n');
      unfinished = events.pop();
      let value, reason;
      for (const event of events) {
        const [kind, data] = event.split('\n').map((line) => line.slice(line.indexOf(' ') + 1));
        if (kind === 'value') [value, reason, count] = [data, undefined, count + 1];
        if (kind === 'degraded') reason = JSON.parse(data).reason;
      }
      if (value) {
        listener.value(value, count);
        count = 0;
      }
      if (reason) listener.degraded(reason);
    }
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Returns when the signal ends. It throws if the server refuses the watch before it has had a value.
 * @param {{sql: string, tolerance?: string, max_delay?: string}} body
 * @param {AbortSignal} signal
 * @param {Listener} listener
 */
export async function follow(body, signal, listener) {
  let worked = false;
  const noting = { ...listener, value(json, count) { worked = true; listener.value(json, count); } };
  while (!signal.aborted) {
    const error = await listen(body, signal, noting).then(() => new Error('The server has ended the watch.'), (e) => e);
    if (signal.aborted) return;
    if (!worked && !['unreachable', 'unavailable'].includes(error.code)) throw error;
    listener.degraded(error.message);
    await pause(retryMS, signal);
  }
}
