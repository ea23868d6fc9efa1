// Elements, marks, and rows of cells that stay short however many there are.

// Strings become text nodes, so no text is ever read as markup.
function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  for (const child of children.flat()) made.append(child);
  return made;
}

function button(classes, action, ...children) {
  const made = element('button', classes, ...children);
  made.addEventListener('click', () => action(made));
  return made;
}

const commas = number => number.toLocaleString('en-US');
const range = (first, last) => first === last ? `${first}` : `${first}–${last}`;

// The targets of all differences, and of the chosen one. Empty but at the frame that fails.
const marks = {
  all: new Set(),
  chosen: new Set()
};

function marked(target, made) {
  if (!marks.all.has(target)) return made;
  made.classList.add('marked');
  made.classList.toggle('chosen', marks.chosen.has(target));
  made.dataset.target = target;
  // A cell shows what the manager has, which may not be what the device does.
  if (target.startsWith('cell:')) {
    const {found} = film.differences.find(one => one.targets.includes(target));
    made.append(element('small', 'found', `found: ${found}`));
  }
  return made;
}

function inColourOf(request, made) {
  const hues = [215, 150, 285, 40, 185, 95, 320, 250];
  if (request === undefined) return made;
  made.style.setProperty(
      '--owner', `hsl(${hues[Number(request.slice(-3)) % hues.length]} 65% 48%)`);
  return made;
}

// Draws the first of the items and any that must show, with a button for each gap.
function someOf(items, most, draw, mustShow) {
  const made = [];
  let hidden = [];
  const endGap = () => {
    const gap = hidden;
    hidden = [];
    if (gap.length === 0) return;
    const reveal = more => more.replaceWith(...someOf(gap, most, draw, mustShow));
    made.push(button('more', reveal, `${commas(gap.length)} more`));
  };
  items.forEach((item, at) => {
    if (at >= most && !mustShow(item)) return hidden.push(item);
    endGap();
    made.push(draw(item));
  });
  endGap();
  return made;
}

// Neighbours of one `kind` become one run, unless they are few or marked.
function runsOf(items, few) {
  const runs = [];
  for (const item of items) {
    const last = runs.at(-1)?.at(-1);
    const joins = items.length > few && last?.kind === item.kind && !marks.all.has(item.target) &&
        !marks.all.has(last.target);
    joins ? runs.at(-1).push(item) : runs.push([item]);
  }
  return runs;
}

// `draw(first, last)` shows a run. A click on it shows its items.
function folded(items, few, draw) {
  const one = item => marked(item.target, draw(item, item));
  const drawRun = run => {
    if (run.length === 1) return one(run[0]);
    const made = draw(run[0], run.at(-1));
    const open = () => made.replaceWith(...someOf(run, 200, one, () => false));
    made.classList.add('run');
    made.tabIndex = 0;
    made.title = 'Show each';
    made.addEventListener('click', open);
    made.addEventListener('keydown', event => event.key === 'Enter' && open());
    return made;
  };
  return someOf(runsOf(items, few), 120, drawRun, run => marks.all.has(run[0].target));
}

function cell(classes, text, ...notes) {
  return element('div', `cell ${classes}`, text, notes.map(note => element('small', '', note)));
}

function line(label, note, cells) {
  return element(
      'div', 'line', element('div', '', label, ' ', element('small', '', note)),
      element('div', 'strip', cells));
}
