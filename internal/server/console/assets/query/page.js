// The Query page: an editor, and the answer to what it last ran.

import { explain } from '../data/lookup.js';
import { askNow, onStatus } from '../data/status.js';
import { h, show, update } from '../parts/dom.js';
import { editor } from '../parts/editor.js';
import { count } from '../parts/format.js';
import { notice } from '../parts/widgets.js';
import { link, record } from '../shell/address.js';
import { shareButton } from '../shell/share.js';
import { catalog } from './catalog.js';
import { failed, result } from './result.js';
import { run } from './run.js';
import { stalenessControl } from './staleness.js';
import { welcome } from './welcome.js';

/** Runs a statement that the user has not asked for, only if the server holds it to be a query. */
async function runIfItOnlyReads(statement, signal, progress) {
  try {
    await explain(statement.sql, signal);
  } catch (error) {
    if (error.code === 'bad_request') return undefined;
    throw error;
  }
  return run(statement, signal, progress);
}

const notRun = () => notice('warning', 'This statement has not been run',
  h('p', 'It came from a link, and it may change data. Read it, and press Run if you want it.'));

/** @returns {import('../shell/main.js').Page} */
export function queryPage() {
  const sql = editor('SQL', 'SELECT …'), staleness = stalenessControl();
  const output = h('div.stack.output'), start = h('div.stack'), progress = h('span.note.progress');
  const cancelButton = h('button', { type: 'button', hidden: true, onclick: cancel }, 'Cancel');
  /** @type {{controller: AbortController, address: string} | undefined} */
  let running;
  /** The address that the editor and the output belong to. */
  let shown;

  const typed = () => ({ sql: sql.sql, staleness: staleness.value });

  function note() {
    shown = link('query', typed());
    record('query', typed());
  }

  function setRunning(next) {
    running?.controller.abort();
    running = next;
    if (document.activeElement === cancelButton) sql.focus();
    cancelButton.hidden = !running;
    output.ariaBusy = running ? 'true' : null;
    progress.textContent = running ? 'Running…' : '';
  }

  function cancel() {
    if (!running) return false;
    setRunning(undefined);
    show(output, notice('info', 'Cancelled', h('p', 'A statement that writes has been applied either whole or not at all.')));
    return true;
  }

  /** @param {typeof run} runner */
  async function execute(runner) {
    setRunning({ controller: new AbortController(), address: shown });
    const { signal } = running.controller;
    start.remove();
    const content = await runner(typed(), signal, (rows) => { progress.textContent = `${count(rows, 'row')} so far…`; }).then((answer) => {
      if (answer?.summary?.command) askNow();
      return answer ? result(answer) : notRun();
    }).catch(failed);
    if (signal.aborted) return;
    setRunning(undefined);
    show(output, content);
  }

  function submit(event) {
    event?.preventDefault();
    // A key that is pressed twice must not insert twice.
    if (running?.address === link('query', typed())) return;
    if (!sql.sql) return sql.focus();
    note();
    execute(run);
  }

  function write(text) {
    sql.sql = text;
    sql.focus();
  }

  const tables = catalog({ insert: sql.insert, ask(text) { write(text); submit(); } });
  const form = h('form.card.statement', { onsubmit: submit }, sql.element,
    h('div.toolbar', h('button.primary', { title: 'Ctrl-Enter' }, 'Run'), h('div.fields', staleness.element), cancelButton, progress, h('span.spacer'), shareButton(note)));

  return {
    title: 'Query',
    element: h('div.page.beside', h('div.stack', form, output), tables.element),
    cancel,
    open(params, signal) {
      onStatus((status) => {
        tables.draw(status);
        update(start, welcome(status, write));
      }, signal);
      const asked = { sql: params.sql ?? '', staleness: params.staleness ?? '' };
      if (link('query', asked) === shown) return;
      shown = link('query', asked);
      [sql.sql, staleness.value] = [asked.sql, asked.staleness];
      setRunning(undefined);
      show(output, !sql.sql && start);
      if (sql.sql) execute(runIfItOnlyReads);
    },
  };
}
