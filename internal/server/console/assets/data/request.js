// The one way to the server.

import { replaceToken, token } from './token.js';

/** Why a request gave no answer. `code` is the server's, or else "unreachable" or "broken". */
export class Failure extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

let skew = 0;

/** The server's clock in milliseconds, as nearly as its replies tell. */
export const serverNow = () => Date.now() + skew;

/**
 * Sends a GET, or with a body a POST, and returns a response that is not an error.
 * @param {string} path is relative, so that a proxy may put the console below a prefix
 * @param {{body?: object, signal: AbortSignal}} options
 */
export async function request(path, { body, signal }) {
  const given = token();
  const headers = { ...(body && { 'Content-Type': 'application/json' }), ...(given && { Authorization: `Bearer ${given}` }) };
  const response = await fetch(path, { ...(body && { method: 'POST', body: JSON.stringify(body) }), headers, signal, cache: 'no-store' }).catch(() => {
    signal.throwIfAborted();
    throw new Failure('unreachable', 'The server cannot be reached.');
  });
  // The header counts whole seconds, so a small difference says nothing.
  const difference = Date.parse(response.headers.get('Date')) - Date.now();
  skew = Math.abs(difference) > 3000 ? difference : 0;
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  if (error?.code === 'unauthorized') {
    await replaceToken(given);
    return request(path, { body, signal });
  }
  throw error ? new Failure(error.code, error.message) : new Failure('unreachable', `The reply had the status ${response.status}, and was not Hitherto's.`);
}

/** For replies that hold no cells, whose numbers JSON.parse would round. */
export const requestJSON = async (path, options) => (await request(path, options)).json();

/**
 * Yields a stream's bytes, and lets the page be drawn in between however fast they come.
 * @param {ReadableStream<Uint8Array>} stream
 * @param {AbortSignal} signal
 */
export async function* pieces(stream, signal) {
  const pieceBytes = 1 << 18, busyMS = 30;
  const reader = stream.getReader();
  try {
    for (let rested = performance.now(); ;) {
      const { value, done } = await reader.read().catch(() => {
        signal.throwIfAborted();
        throw new Failure('broken', 'The connection was lost.');
      });
      if (done) return;
      for (let at = 0; at < value.length; at += pieceBytes) {
        signal.throwIfAborted();
        yield value.subarray(at, at + pieceBytes);
        if (performance.now() - rested > busyMS) {
          await nextTask();
          rested = performance.now();
        }
      }
    }
  } finally {
    reader.cancel().catch(() => {}); // it fails if the stream has
  }
}

// A timer would take a second in a hidden tab.
const nextTask = () => new Promise((resolve) => {
  const { port1, port2 } = new MessageChannel();
  port1.onmessage = () => resolve(port1.close());
  port2.postMessage(null);
});
