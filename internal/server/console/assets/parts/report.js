// A recency report: what it means in words, and its picture.

import { h, update } from './dom.js';
import { clock, count, duration, number } from './format.js';
import { timeline } from './timeline.js';
import { legend } from './widgets.js';

const firstLanes = 6, moreLanes = 50, mostLanes = 1000;

function verdict({ final, pending, bound, unbounded, relevant, rejected }) {
  if (final) return bound && relevant > 0 ? `Final: ${relevant === 1 ? 'its one source has' : `all ${number(relevant)} sources have`} reported past ${clock(bound)}.` : 'Final.';
  if (pending.count === 0) return rejected > 0 ? 'Not final: rows that it needs may have been rejected.' : 'Not final.';
  if (!bound) return `Not final: ${unbounded}.`;
  const named = pending.sources.slice(0, 3).map(({ source }) => source), more = pending.count - named.length;
  return `Not final: waiting for ${named.join(', ')}${more > 0 ? ` and ${number(more)} more` : ''} to pass ${clock(bound)}.`;
}

/** The verdict leaves out no source in silence. */
const fullVerdict = (report) => (report.ended > 0 ? `${verdict(report).slice(0, -1)}; not counting ${count(report.ended, 'source')} that ended.` : verdict(report));

function headline({ relevant, known, exact, open, ended }) {
  if (relevant === 0 && ended > 0) return 'No source is left to wait for.';
  if (relevant === 0) return open ? 'No known source could change this answer, but a new one could.' : 'No source could change this answer.';
  // Names that the query brings up count as relevant without being known.
  const who = relevant > known ? count(relevant, 'source') : `${number(relevant)} of ${count(known, 'source')}`;
  return `${exact ? '' : 'Up to '}${who} could change this answer.`;
}

function completeness({ relevant, rejected, basis, complete_through: through, never_reported: never }, asOf) {
  if (rejected > 0) return `Rows may be missing: there ${rejected === 1 ? 'is' : 'are'} ${count(rejected, 'reject')} for it in hitherto.rejects.`;
  if (through) return `It is ${basis === 'assumed' ? 'assumed to be ' : ''}complete through ${clock(through)}, ${duration((asOf - Date.parse(through)) / 1000)} before its snapshot.`;
  return relevant > 0 && `It may lack anything from the ${never.count === 1 ? 'one that has' : `${number(never.count)} that have`} never reported.`;
}

export function reportCard() {
  const element = h('section.card.report', { 'aria-label': 'Recency report' });
  let lanes = firstLanes;
  /** @param {number} asOf is the snapshot's time, in milliseconds */
  function draw(report, asOf) {
    const key = (kind, group, text) => group.count > 0 && [kind, `${number(group.count)} ${text}`];
    const resize = (text, to) => h('button.quiet', { type: 'button', onclick: () => { lanes = to; draw(report, asOf); } }, text);
    const { picture, caption, unnamed } = report.relevant > 0 ? timeline(report, asOf, lanes) : {};
    update(element,
      h('div.card-head', h('div', h('h2', fullVerdict(report)), h('p.note', headline(report), ' ', completeness(report, asOf))),
        legend(key('normal', report.normal, 'normal'), key('exceptional', report.exceptional, 'far behind'), key('never', report.never_reported, 'never reported'))),
      picture,
      picture && h('div.caption', h('span', caption),
        unnamed > 0 && lanes < mostLanes && resize('Name more', lanes + moreLanes), lanes > firstLanes && resize('Name fewer', firstLanes)));
  }
  return { element, draw };
}
