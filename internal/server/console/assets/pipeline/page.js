// The Pipeline page: where the rows are, what is asked of the pipeline, and what it does about that.

import { onStatus } from '../data/status.js';
import { h, update } from '../parts/dom.js';
import { notice } from '../parts/widgets.js';
import { link } from '../shell/address.js';
import { goalsCard } from './goals.js';
import { stagesCard } from './stages.js';
import { stepsCard, troubles } from './steps.js';
import { tradeoffCard } from './tradeoff.js';

/** @returns {import('../shell/main.js').Page} */
export function pipelinePage() {
  const warnings = h('div.stack'), stages = h('div.stack'), below = h('div.stack');
  const tradeoff = tradeoffCard((sql) => { location.hash = link('pipeline', { sql }); });
  return {
    title: 'Pipeline',
    element: h('div.page.stack', warnings, stages, tradeoff.element, below),
    open(params, signal) {
      let chosen;
      onStatus((status) => {
        // The choice is made once: goals come and go, and a new one must not overwrite what is being typed.
        if (!chosen) {
          const goal = params.sql ? undefined : status.goals.find((g) => !params.goal || g.name === params.goal);
          chosen = { goal };
          tradeoff.follow(params.sql ?? goal?.sql ?? '', goal, signal);
          if (params.goal) tradeoff.element.scrollIntoView({ block: 'nearest' });
        }
        update(warnings, troubles(status), params.goal && !chosen.goal && notice('info', `There is no goal ${params.goal}`));
        update(stages, stagesCard(status.tables));
        update(below, goalsCard(status.goals, chosen.goal?.name), stepsCard(status));
      }, signal);
    },
  };
}
