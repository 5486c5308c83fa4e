// Numbers, times and names, for people.

const grouped = new Intl.NumberFormat('en-US');
const brief = new Intl.NumberFormat('en-US', { notation: 'compact', maximumSignificantDigits: 3 });

/** @param {number} n is whole */
export const number = (n) => grouped.format(n);

export const compact = (n) => brief.format(n);

/** Gives a number to so many digits, with an exponent only if it is very large or small. */
export function figure(n, digits = 6) {
  const size = Math.abs(n);
  if (size >= 1e15 || size > 0 && size < 1e-4) return Number(n.toPrecision(digits)).toExponential();
  return n.toLocaleString('en-US', { maximumSignificantDigits: digits });
}

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export const MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, YEAR = 365 * DAY;

const units = [[YEAR, 'y'], [DAY, 'd'], [HOUR, 'h'], [MINUTE, 'm'], [1, 's']];

/** Gives seconds in at most two units, as the commands do: 3 ms, 20m, 2d 21h. */
export function duration(seconds) {
  if (!(seconds > 0)) return '0s';
  if (seconds < 0.9995) return `${Math.max(1, Math.round(seconds * 1000))} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  const i = units.findIndex(([size]) => seconds >= size);
  const [big, bigName] = units[i], [small, smallName] = units[i + 1] ?? [Infinity];
  const rest = Math.floor(seconds % big / small);
  return `${Math.floor(seconds / big)}${bigName}${rest > 0 ? ` ${rest}${smallName}` : ''}`;
}

export const milliseconds = (ms) => ms < 10 ? `${Number(ms.toFixed(1))} ms` : duration(ms / 1000);

const months = ['Jan', 'Feb', 'Mar', 'Apr', 'May', 'Jun', 'Jul', 'Aug', 'Sep', 'Oct', 'Nov', 'Dec'];

/** Gives an instant in the browser's zone, with only as much of the date as differs from today's. */
export function clock(instant) {
  const t = new Date(instant), now = new Date();
  const time = t.toTimeString().slice(0, 8), day = `${t.getDate()} ${months[t.getMonth()]}`;
  if (t.getFullYear() !== now.getFullYear()) return `${day} ${t.getFullYear()} ${time}`;
  return t.toDateString() === now.toDateString() ? time : `${day} ${time}`;
}

export function bytes(n) {
  const names = ['B', 'kB', 'MB', 'GB', 'TB'];
  let i = 0;
  for (; n >= 999.5 && i < names.length - 1; i++) n /= 1000;
  return `${Number(n.toPrecision(3))} ${names[i]}`;
}

export const percent = (share) => `${(100 * share).toFixed(2)}%`;
