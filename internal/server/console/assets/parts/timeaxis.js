// A time axis on which seconds and years can both be seen: the distance from its right end is the logarithm of the lag.

import { DAY, HOUR, MINUTE, YEAR, duration } from './format.js';

const roundLags = [1, 10, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY, YEAR, 10 * YEAR, 100 * YEAR, 1000 * YEAR];

/** The share of the axis between two ticks that leaves room for their labels on a telephone. */
const tickRoom = 0.15;

/**
 * Instants are in milliseconds, and places on the axis from 0 to 1.
 * @param {number} oldest @param {number} newest @param {number} asOf
 */
export function timeAxis(oldest, newest, asOf) {
  // Sources that are all old would be one dot, seen from now.
  const endsAtNewest = newest > oldest && asOf - newest > Math.max(newest - oldest, MINUTE * 1000);
  const end = endsAtNewest ? newest : Math.max(asOf, newest);
  const length = 1.06 * Math.log1p(Math.max(10, (end - oldest) / 1000));
  const atLag = (seconds) => 1 - Math.log1p(seconds) / length;
  const ticks = [{ at: 1, label: endsAtNewest ? 'newest' : '0s' }];
  for (const lag of roundLags) {
    if (atLag(lag) >= 0 && ticks.at(-1).at - atLag(lag) >= tickRoom) ticks.push({ at: atLag(lag), label: `−${duration(lag)}` });
  }
  return { end, endsAtNewest, ticks, at: (instant) => atLag((end - instant) / 1000), lag: (instant) => duration((end - instant) / 1000) };
}
