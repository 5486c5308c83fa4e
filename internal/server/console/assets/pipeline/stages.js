// Each table's rows, by how far along the pipeline they are.

import { h } from '../parts/dom.js';
import { bytes, count, duration, number, percent } from '../parts/format.js';
import { card, empty, legend, table } from '../parts/widgets.js';

const stages = ['unsorted', 'sorted', 'merged', 'authority'];

function row(t) {
  const total = (measure) => stages.reduce((sum, stage) => sum + (t.stages[stage]?.[measure] ?? 0), 0);
  const bar = h('div.stages', { 'aria-hidden': 'true' }, stages.map((stage) => t.stages[stage]?.rows > 0 && h(`i.${stage}`, {
    title: `${stage}: ${count(t.stages[stage].rows, 'row')}, ${bytes(t.stages[stage].bytes)}`, style: { width: percent(t.stages[stage].rows / total('rows')) },
  })));
  const rows = stages.map((stage) => t.stages[stage] ? number(t.stages[stage].rows) : h('span.note', '0'));
  return [[h('span.name', { title: t.name }, t.name), h('small', t.kind)], bar, ...rows, number(total('files')), bytes(total('bytes')), duration(t.unfolded_seconds)];
}

export function stagesCard(tables) {
  if (tables.length === 0) return card('Rows by stage', null, empty('There are no tables yet', 'Uploaded rows are sorted, merged and folded here. The further along, the faster they are read.'));
  return card('Rows by stage', legend(...stages.map((stage) => [stage, stage])),
    table('Tables', ['Table', 'Share', '>Unsorted', '>Sorted', '>Merged', '>Authority', '>Files', '>Size', '>Unfolded for'], tables.map(row)));
}
