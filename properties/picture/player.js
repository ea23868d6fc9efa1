// The verdict, the list of operations, and stepping through them.

const byId = id => document.getElementById(id);
const lastIndex = film.frames.length - 1;
const player = {
  index: lastIndex,
  difference: 0
};

function drawVerdict() {
  const title = film.invariant ? `FAILED ${film.invariant}` : 'OK';
  const statement = film.invariant ? film.statement : 'every invariant holds';
  const skipped = (film.frames[0]?.number ?? 1) - 1;
  const notes = [film.subject];
  if (skipped > 0) notes.push(`the first ${commas(skipped)} operations are left out`);
  document.title = `${title} · kvproof`;
  byId('verdict').append(
      element(
          'h1', '', element('span', film.invariant ? 'failed' : 'passed', title), ' ', statement),
      element('pre', '', film.detail), element('small', '', notes.join('; ')));
}

// Only those near the current one.
function drawOperations() {
  const first = Math.max(player.index - 100, 0);
  const items = film.frames.slice(first, player.index + 100).map((frame, at) => {
    const index = first + at;
    const item = element('li', '', `${String(frame.number).padStart(3)}  ${frame.operation}`);
    item.classList.toggle('current', index === player.index);
    item.classList.toggle('fails', index === lastIndex && film.invariant !== '');
    item.addEventListener('click', () => show(index));
    return item;
  });
  byId('operations').replaceChildren(...items);
  items[player.index - first].scrollIntoView({block: 'nearest'});
}

function drawDifferences() {
  const cells = (tag, texts) => texts.map(text => element(tag, tag === 'td' ? 'mono' : '', text));
  const rows = film.differences.map(({place, expected, found}, at) => {
    const row = element(
        'tr', at === player.difference ? 'choice chosen' : 'choice',
        cells('td', [place, expected, found]));
    row.addEventListener('click', () => {
      player.difference = at;
      show(lastIndex);
      document.querySelector('.marked.chosen')?.scrollIntoView({block: 'center'});
    });
    return row;
  });
  const table = element(
      'table', '', element('tr', '', cells('th', ['where', 'the model', 'the subject'])), rows);
  table.id = 'differences';
  return [
    element('h2', '', rows.length > 1 ? 'Differences, from the first' : 'The difference'), table
  ];
}

function show(wanted) {
  const index = player.index = Math.min(Math.max(wanted, 0), lastIndex);
  const differences = index === lastIndex ? film.differences : [];
  marks.all = new Set(differences.flatMap(one => one.targets));
  marks.chosen = new Set(differences[player.difference]?.targets);
  const {number, operation, result} = film.frames[index];
  const outcome = marked(
      'result',
      element('pre', '', operation, film.config && !film.isFromOutside ? '  →  ' : '\n', result));
  outcome.id = 'operation';
  byId('state').replaceChildren(
      element(
          'h2', '',
          `After operation ${commas(number)} of ${commas(film.frames[lastIndex].number)}`),
      outcome, ...differences.length > 0 ? drawDifferences() : [],
      ...film.config ? drawState(stateAt(index)) : [],
      ...film.start.timeline ? drawStreams(valuesAt(index)) : []);
  byId('slider').value = index;
  byId('first').disabled = byId('back').disabled = index === 0;
  byId('next').disabled = byId('last').disabled = index === lastIndex;
  drawOperations();
}

function start() {
  drawVerdict();
  if (lastIndex < 0) return document.querySelector('nav').replaceChildren('No operation is shown.');
  const moves = {
    first: () => 0,
    back: () => player.index - 1,
    next: () => player.index + 1,
    last: () => lastIndex
  };
  const keys = {Home: 'first', ArrowLeft: 'back', ArrowRight: 'next', End: 'last'};
  for (const [id, move] of Object.entries(moves))
    byId(id).addEventListener('click', () => show(move()));
  document.addEventListener('keydown', event => {
    if (!(event.key in keys) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    show(moves[keys[event.key]]());
  });
  byId('slider').max = lastIndex;
  byId('slider').addEventListener('input', event => show(Number(event.target.value)));
  show(lastIndex);
}

start();
