// The tree, the tables, the pools and the rings of one state. differences.cc names their targets.

const MOST_BRANCHES = 24;

const groupName = group => film.config.groups[group]?.name ?? `group ${group}`;
const isPaged = group => group.kind !== 'ring' && group.kind !== 'ssm';
const hasMark = prefix => [...marks.all].some(target => target.startsWith(prefix));
const nothing = text => element('div', 'faint', text);

function drawNodes(first, last) {
  const span = `at ${range(first.begin, last.end - 1)}`;
  if (first.isMissing)
    return element('div', 'node missing', first.tokens, element('small', '', 'only in the model'));
  const cached = first.blocks.flatMap((block, group) => block < 0 ? [] : [
    first === last ? `${groupName(group)}: block ${block}` : groupName(group)
  ]);
  const count = Math.ceil((last.end - first.begin) / film.config.blockTokens);
  const text = first === last ? first.tokens : `${commas(count)} nodes`;
  return element('div', 'node', text, [
    span, ...(cached.length > 0 ? cached : ['no blocks'])
  ].map(note => element('small', '', note)));
}

// A chain of only children, and then its branches.
function drawBranch(state, top, leadsToMark) {
  const chain = [top];
  let children;
  while ((children = state.children.get(chain.at(-1).key) ?? []).length === 1)
    chain.push(children[0]);
  const items =
      chain.map(node => ({
                  ...node,
                  target: node.key,
                  kind: `${node.isMissing && node.key} ${node.blocks.map(block => block >= 0)}`
                }));
  return element(
      'div', 'branch', element('div', 'chain', folded(items, 8, drawNodes)),
      drawBranches(state, children, leadsToMark));
}

// A tree may have thousands of branches. Past the first few, they wait for a click.
function drawBranches(state, nodes, leadsToMark) {
  const isWanted = node => leadsToMark.has(node.key);
  if (nodes.length > 0 && state.branchesLeft <= 0 && !nodes.some(isWanted)) {
    const reveal = more => {
      state.branchesLeft = MOST_BRANCHES;
      more.replaceWith(...drawBranches(state, nodes, leadsToMark));
    };
    return [button('more', reveal, `${commas(nodes.length)} branches`)];
  }
  state.branchesLeft -= Math.min(nodes.length, 8);
  return someOf(nodes, 8, node => drawBranch(state, node, leadsToMark), isWanted);
}

function drawTree(state) {
  const leadsToMark = new Set();
  for (let key of marks.all) {
    for (; key.startsWith('node:') && state.values.has(key); key = state.values.get(key).parent)
      leadsToMark.add(key);
  }
  state.branchesLeft = MOST_BRANCHES;
  // A parent that is no node is a scope's root, or else the subject has lost it.
  const roots = [...state.children].filter(([parent]) => !state.values.has(parent));
  if (roots.length === 0) return [nothing('It is empty.')];
  return roots.flatMap(
      ([name, nodes]) =>
          [element(
               'div', 'mono faint', name.startsWith('root') ? name : 'a parent that is missing'),
           ...drawBranches(state, nodes, leadsToMark)]);
}

function drawRow(request, group, index) {
  const uses = request.uses.filter(use => use.group === group.host);
  const main = new Map(uses.filter(use => use.beside === 0).map(use => [use.ordinal, use]));
  const ordinals = isPaged(group) ? Math.ceil(request.capacity / film.config.blockTokens) : 0;
  const target = ordinal => `cell:${request.id}:${index}:${ordinal}`;
  const places = new Set([...Array(ordinals).keys(), ...main.keys()]);
  for (const mark of marks.all) {
    if (mark.startsWith(target(''))) places.add(Number(mark.split(':')[3]));
  }
  const stateOf = use => use === undefined ? 'free' : use.isLocked ? 'locked' : 'held';
  const items = [...places].sort((a, b) => a - b).map(ordinal => ({
                                                        ordinal,
                                                        use: main.get(ordinal),
                                                        target: target(ordinal),
                                                        kind: stateOf(main.get(ordinal))
                                                      }));
  const cells = folded(items, 24, (first, last) => {
    const {ordinal, use, kind} = first;
    const place = ordinal < 0 ? 'live' :
        isPaged(group)        ? `ordinal ${range(ordinal, last.ordinal)}` :
                                'snapshot';
    if (use === undefined) return cell(kind, '–', place);
    if (first !== last) return cell(kind, `${commas(last.ordinal - ordinal + 1)} blocks`, place);
    const page = use.block * group.pages;
    const pages =
        use.isLocked && group.pages > 1 ? [`pages ${range(page, page + group.pages - 1)}`] : [];
    return cell(kind, `block ${use.block}`, place, ...pages);
  });
  const beside =
      uses.filter(use => use.beside !== 0)
          .map(
              use => cell(
                  stateOf(use), `block ${use.block}`,
                  use.ordinal >= 0 ? `retired from ${use.ordinal}` :
                                     `${film.isFromOutside ? 'save' : 'draft'} ${use.beside}`));
  return line(group.name, group.kind, [...cells, ...beside]);
}

function someRequests(state, draw, none) {
  const requests = [...state.requests.values()].sort((a, b) => a.row - b.row);
  const isMarked = ({id}) => marks.all.has(`request:${id}`) || hasMark(`cell:${id}:`);
  if (requests.length === 0) return [nothing(none)];
  return someOf(
      requests, 16, request => inColourOf(request.id, element('div', '', draw(request))), isMarked);
}

function drawTables(state) {
  return someRequests(
      state,
      request =>
          [marked(
               `request:${request.id}`,
               element(
                   'h3', '', `r${request.id} `,
                   element(
                       'small', '', film.isFromOutside ? '' : `row ${request.row}, `,
                       request.state))),
           ...film.config.groups.map((group, index) => drawRow(request, group, index))],
      'There is no request.');
}

// Every block in use or marked, and the free ones between them: one by one if the pool is small.
function poolItems(state, pool, [first, end], order) {
  const claims = state.blocks.get(pool) ?? new Map();
  const ranks = new Map(order.map((block, rank) => [block, rank + 1]));
  const markedIds = [...marks.all]
                        .filter(mark => mark.startsWith(`block:${pool}:`))
                        .map(mark => Number(mark.split(':')[2]));
  const all = end - first <= 48 ? Array.from({length: end - first}, (_, at) => first + at) : [];
  const ids = [...new Set([...all, ...claims.keys(), ...ranks.keys(), ...markedIds])]
                  .filter(id => id >= first && id < end)
                  .sort((a, b) => a - b);
  const items = [];
  const addGap = (from, to) => from < to &&
      items.push({id: from, lastId: to - 1, state: 'free', kind: `gap ${from}`, users: []});
  for (const id of ids) {
    addGap(items.length > 0 ? items.at(-1).lastId + 1 : first, id);
    const {group, users = [], isLocked, writer} = claims.get(id) ?? {};
    const name = isLocked                    ? 'locked' :
        users.length > 0                     ? 'held' :
        ranks.has(id) || group !== undefined ? 'droppable' :
                                               'free';
    items.push({
      id,
      lastId: id,
      state: name,
      group,
      users,
      writer,
      rank: ranks.get(id),
      target: `block:${pool}:${id}`,
      kind: `${name} ${group} ${users} ${writer}`
    });
  }
  addGap(items.length > 0 ? items.at(-1).lastId + 1 : first, end);
  return items;
}

function drawBlocks(first, last) {
  const owners = first.users.slice(0, 3).map(id => `r${id}`).join(' ') +
      (first.users.length > 3 ? ` +${first.users.length - 3}` : '');
  const unused = first.writer === undefined ? 'cached' : `left by r${first.writer}`;
  const who = first.state === 'free' ?
      'free' :
      owners || (first === last && first.rank ? `victim ${first.rank}` : unused);
  const group = first.group === undefined ? [] : [groupName(first.group)];
  return inColourOf(first.users[0], cell(first.state, range(first.id, last.lastId), who, ...group));
}

function drawPools(state) {
  const lines = film.config.pools.flatMap((tiers, pool) => tiers.flatMap((ids, tier) => {
    const key = `pool:${pool}:${tier}`;
    const view = state.values.get(key);
    if (ids[0] === ids[1] || view === undefined) return [];
    const size = commas(ids[1] - ids[0]);
    const note = film.isFromOutside ? `${size} blocks` : `${commas(view.free)} of ${size} free`;
    const cells = folded(poolItems(state, pool, ids, view.order), 48, drawBlocks);
    return [marked(key, line(`pool ${pool}${tier === 1 ? ', host' : ''}`, note, cells))];
  }));
  const legend = film.isFromOutside ?
      [cell('locked', 'in a table'), cell('droppable', 'has data'), cell('free', 'empty')] :
      ['locked', 'held', 'droppable', 'free'].map(name => cell(name, name));
  return [...lines, element('div', 'strip legend', legend)];
}

function drawRing(state, request, pooled) {
  const positions = state.values.get(`ring:${request.id}:${pooled.ring}`) ?? [];
  const openFrom = request.end - request.end % pooled.entryTokens;
  const items = positions.map((position, row) => {
    const kind = position < 0   ? 'empty' :
        position >= request.end ? 'rejected draft' :
        position >= openFrom    ? 'open entry' :
                                  'pooled';
    return {row, position, kind, target: `row:${request.id}:${pooled.ring}:${row}`};
  });
  return line(`r${request.id}`, groupName(pooled.ring), folded(items, 24, (first, last) => {
                const look = {'empty': 'free', 'open entry': 'locked'}[first.kind] ?? 'droppable';
                const text = first.position < 0 ? '–' :
                    first === last              ? `token ${first.position}` :
                                                  'tokens';
                return cell(look, text, `row ${range(first.row, last.row)}`, first.kind);
              }));
}

function drawState(state) {
  const section = (id, title, parts) => {
    const made = marked(id, element('section', '', element('h2', '', title), parts));
    made.id = id;
    return made;
  };
  const pooled = film.config.groups.filter(group => group.ring >= 0);
  const rings = request => pooled.map(group => drawRing(state, request, group));
  return [
    ...film.isFromOutside ? [] : [section('tree', 'Radix tree', drawTree(state))],
    section('tables', 'Requests and tables', drawTables(state)),
    section('pools', 'Pools', drawPools(state)),
    ...pooled.length > 0 ?
        [section('rings', 'Rings', someRequests(state, rings, 'There is none.'))] :
        []
  ];
}
