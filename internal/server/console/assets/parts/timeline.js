// A report as a picture. The stalest sources get a lane each on a time axis, and all others share the last.

import { h } from './dom.js';
import { clock, count, number, percent } from './format.js';
import { timeAxis } from './timeaxis.js';

/** Up to mostDots sources in the shared lane are a dot each. More are counted in bins. */
const mostDots = 300, bins = 64;

/** @typedef {{source: string, at: number, kind: 'normal' | 'exceptional'}} Placed */

/** @returns {Placed[]} from the stalest */
function place(report) {
  const of = (kind, sources) => sources.map((s) => ({ source: s.source, at: Date.parse(s.recency), kind }));
  const normal = report.normal.sources;
  const latest = report.normal.count > normal.length ? [report.most_recent] : [];
  return [...of('exceptional', report.exceptional.sources), ...of('normal', [...normal, ...latest])];
}

const lane = (kind, name, track, note) => h(`div.lane.${kind}`, h('span.name', { title: name }, name), h('div.track', track), h('span.when', note));

const dot = (s, axis, top = 0.5) => h(`i.dot.${s.kind}`, { title: `${s.source}: ${clock(s.at)}`, style: { left: percent(axis.at(s.at)), top: percent(top) } });

function sourceLane(s, axis) {
  return lane(s.kind, s.source, [h('i.delivered', { style: { width: percent(axis.at(s.at)) } }), dot(s, axis)],
    [h('span.instant', clock(s.at)), h('span.lag', axis.endsAtNewest && s.at === axis.end ? 'newest' : axis.lag(s.at))]);
}

function bars(sources, axis) {
  const counts = Array.from({ length: bins }, () => ({ normal: 0, exceptional: 0, from: Infinity, to: -Infinity }));
  for (const s of sources) {
    const bin = counts[Math.min(bins - 1, Math.floor(axis.at(s.at) * bins))];
    bin[s.kind]++;
    [bin.from, bin.to] = [Math.min(bin.from, s.at), Math.max(bin.to, s.at)];
  }
  const tallest = Math.max(...counts.map((bin) => bin.normal + bin.exceptional));
  return h('div.bins', counts.map((bin) => {
    const total = bin.normal + bin.exceptional;
    return h('div', { title: total > 0 && `${count(total, 'source')}, through ${clock(bin.from)} to ${clock(bin.to)}` },
      ['exceptional', 'normal'].map((kind) => bin[kind] > 0 && h(`i.${kind}`, { style: { height: percent(bin[kind] / tallest) } })));
  }));
}

function sharedLane(sources, undrawn, axis) {
  // Steps of the golden ratio spread dots that are at one instant evenly over the lane's height.
  const dots = () => sources.map((s, i) => dot(s, axis, 0.15 + 0.7 * ((0.5 + i * 0.618) % 1)));
  const oldest = sources.reduce((least, s) => Math.min(least, s.at), Infinity);
  return lane('shared', `${number(sources.length + undrawn)} more`, sources.length > mostDots ? bars(sources, axis) : dots(),
    h('span.lag', `≤ ${axis.lag(oldest)}`));
}

function neverLanes(group, lanes) {
  const named = group.sources.slice(0, group.count > lanes ? lanes - 1 : lanes).map((s) => s.source);
  const more = group.count - named.length;
  return [...named, ...(more > 0 ? [`${number(more)} more`] : [])].map((name) => lane('never', name, h('i.dot.never'), h('span.lag', 'never')));
}

function guides(axis, completeThrough) {
  const at = completeThrough && axis.at(Date.parse(completeThrough));
  return h('div.guides',
    axis.ticks.map((tick) => h('span.tick', { style: { left: percent(tick.at) } }, h('span', tick.label))),
    completeThrough && h('span.complete', { class: at > 0.5 && 'late', style: { left: percent(at) } }, h('span', `complete through ${clock(completeThrough)}`)));
}

/**
 * @param {object} report has a relevant source
 * @param {number} asOf is the snapshot's time, in milliseconds
 * @param {number} lanes is about how many sources to name
 * @returns {{picture: Element, caption: string, unnamed: number}} where `unnamed` counts those that more lanes would name
 */
export function timeline(report, asOf, lanes) {
  const sources = place(report), never = report.never_reported;
  const [oldest, newest] = sources.reduce(([least, most], s) => [Math.min(least, s.at), Math.max(most, s.at)], [Infinity, -Infinity]);
  const axis = sources.length > 0 ? timeAxis(oldest, newest, asOf) : timeAxis(asOf, asOf, asOf);
  const named = sources.length > lanes + 2 ? lanes : sources.length, neverNamed = Math.ceil(lanes / 2);
  const undrawn = report.normal.count + report.exceptional.count - sources.length;
  const picture = h('div.timeline', { role: 'group', 'aria-label': 'How far each source has reported' },
    guides(axis, report.complete_through),
    neverLanes(never, neverNamed),
    sources.slice(0, named).map((s) => sourceLane(s, axis)),
    named < sources.length && sharedLane(sources.slice(named), undrawn, axis));
  const caption = `Time before ${axis.endsAtNewest ? 'the newest source' : 'the snapshot'}, ${clock(axis.end)}, on a logarithmic scale.`
    + (undrawn > 0 ? ` ${number(undrawn)} of the more recent sources ${undrawn === 1 ? 'is' : 'are'} not drawn.` : '');
  return { picture, caption, unnamed: sources.length - named + Math.max(0, never.sources.length - neverNamed) };
}
