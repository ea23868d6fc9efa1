// A device's streams, with a bar for each work from when it was queued to when the host knew it
// done.

const MOST_TURNS = 10;

// Bars of one stream that overlap go on lines of their own.
function linesOf(bars) {
  const lines = [];
  for (const bar of bars) {
    const free = lines.find(line => line.at(-1).last < bar.first);
    free ? free.push(bar) : lines.push([bar]);
  }
  return lines;
}

function placed(made, row, first, last = first) {
  made.style.gridArea = `${row} / ${first} / auto / ${last + 1}`;
  return made;
}

function drawStreams(values) {
  const {turns, works} = values.get('timeline');
  const now = values.get('turn');
  const oldest = Math.max(now - MOST_TURNS + 1, 0);
  const column = turn => Math.max(turn, oldest) - oldest + 2;
  const streams = new Map();
  for (const {stream, text, first_turn, last_turn, is_blamed} of works) {
    const isInFlight = last_turn < 0 || last_turn > now;
    const last = isInFlight ? now : last_turn;
    if (first_turn > now || last < oldest) continue;
    entryOf(streams, stream, () => []).push({text, first: first_turn, last, isInFlight, is_blamed});
  }
  const parts = turns.slice(oldest, now + 1)
                    .map((name, at) => placed(element('small', '', name), 1, column(oldest + at)));
  let row = 1;
  for (const [stream, bars] of streams) {
    parts.push(placed(element('div', 'stream', stream), row + 1, 1));
    for (const line of linesOf(bars)) {
      ++row;
      for (const {text, first, last, isInFlight, is_blamed} of line) {
        const made =
            isInFlight ? cell('held in-flight', text, 'in flight') : cell('droppable', text);
        made.classList.toggle('marked', is_blamed);
        parts.push(placed(made, row, column(first), column(last)));
      }
    }
  }
  const grid = element('div', '', parts);
  grid.id = 'streams';
  return [element('h2', '', 'Streams, until the host has waited for their work'), grid];
}
