// The cache's state at a frame, from the changes up to it. recorder.cc writes the keys.
'use strict';

const film = JSON.parse(document.getElementById('film').textContent);

const replay = {
  values: null,
  applied: 0
};

function valuesAt(index) {
  if (replay.values === null || replay.applied > index + 1) {
    replay.values = new Map(Object.entries(film.start));
    replay.applied = 0;
  }
  for (; replay.applied <= index; ++replay.applied) {
    for (const [key, value] of Object.entries(film.frames[replay.applied].changes)) {
      value === null ? replay.values.delete(key) : replay.values.set(key, value);
    }
  }
  return replay.values;
}

function entryOf(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

function stateAt(index) {
  const values = valuesAt(index);
  const state = {values, requests: new Map(), children: new Map(), blocks: new Map()};
  const request = id => entryOf(state.requests, id, () => ({id, uses: []}));
  // Who names each block of each pool. A subject that is wrong may name any group.
  const claims = (group, id) => {
    const pool = entryOf(state.blocks, film.config.groups[group]?.pool, () => new Map());
    return entryOf(pool, id, () => ({group, users: [], isLocked: false}));
  };
  for (const [key, value] of values) {
    const [kind, id] = key.split(':');
    if (kind === 'request') Object.assign(request(id), value);
    if (kind === 'node') {
      entryOf(state.children, value.parent, () => []).push({key, ...value});
      value.blocks.forEach((block, group) => block >= 0 && claims(group, block));
    }
    if (kind === 'written')
      value.forEach(([group, block, writer]) => claims(group, block).writer = writer);
    if (kind !== 'uses') continue;
    for (const [group, ordinal, beside, block, isLocked] of value) {
      request(id).uses.push({group, ordinal, beside, block, isLocked});
      claims(group, block).users.push(id);
      claims(group, block).isLocked ||= isLocked === 1;
    }
  }
  return state;
}
