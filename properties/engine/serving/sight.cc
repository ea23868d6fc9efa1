#include "properties/engine/serving/sight.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <ranges>

#include "base/words.h"
#include "properties/engine/serving/rules.h"

namespace kvproof::engines {
namespace {

using absl::StrCat;
using properties::counted;

bool has_slot(const Grid& grid, int64_t slot) {
  return slot >= 0 && grid.has_page(slot / grid.rows);
}

std::byte* cell_of(const Grid& grid, int64_t slot) {
  return grid.cell(slot / grid.rows, slot % grid.rows);
}

}  // namespace

Sight::Sight(Memory& memory, int32_t layer, const Batch& batch, int32_t step)
    : memory_(memory),
      id_(layer),
      layer_(memory.layers[layer]),
      batch_(batch),
      step_(step),
      seen_(batch.queries.size()) {
  for (const Row& row : batch.rows) {
    // What a wrong guess reads does not matter.
    for (int32_t token = row.first_token;
         token < row.end_token && (!batch.is_drafters || batch.queries[token].is_true); ++token) {
      seen_[token] = {&row, std::vector<bool>(batch.queries[token].position + 1)};
    }
  }
}

void Sight::add(const Look& look) {
  std::vector<Key> keys(look.slots.size());
  const size_t tokens = std::min({seen_.size(), look.firsts.size(), look.ends.size()});
  for (int32_t token = 0; token < static_cast<int32_t>(tokens); ++token) {
    if (seen_[token].row != nullptr && !seen_[token].has_fault) see(look, keys, token);
  }
}

const Write* Sight::key_at(const Look& look, int64_t slot) {
  if (!has_slot(look.keys, slot) || (look.values && !has_slot(*look.values, slot))) return nullptr;
  std::byte* cell = cell_of(look.keys, slot);
  memory_.note_read(look.keys, cell);
  const Write* write = memory_.write_at(cell);
  if (write == nullptr) return nullptr;
  const auto holds = [&](int32_t layer, const Grid& grid) {
    return memory_.holds(grid, cell_of(grid, slot),
                         memory_.content(layer, write->content.position, write->content.prefix));
  };
  if (look.values) memory_.note_read(*look.values, cell_of(*look.values, slot));
  const int32_t owner = layer_.reads_layer.value_or(id_);
  const int32_t of_values = memory_.layers[owner].values_layer.value_or(owner);
  if (!holds(owner, look.keys) || (look.values && !holds(of_values, *look.values))) return nullptr;
  // A backend may convert the whole pool to the queries' type, which keeps every slot's number.
  const Grid& pool = layer_.grid;
  if (!pool.spans(cell) && look.keys.pages * look.keys.rows == pool.pages * pool.rows)
    cell = cell_of(pool, slot);
  if (pool.spans(cell)) has_read_a_copy |= memory_.is_a_copy(*write, owner, cell);
  return write;
}

void Sight::see(const Look& look, std::vector<Key>& keys, int32_t token) {
  Seen& seen = seen_[token];
  const int32_t own = batch_.queries[token].position;
  const int32_t oldest = model::oldest_attended(layer_.policy, Position{own}).value;
  const int64_t first = look.firsts[token];
  const int64_t end = look.ends[token];
  if (first < end && (first < 0 || end > std::ssize(keys))) {
    return note(token, ", no page", "", StrCat("some of ", counted(std::ssize(keys), "slot")),
                StrCat("slots ", first, "..", end - 1, " of its table"), false);
  }
  std::optional<int64_t> wrong;
  int32_t before_wrong = -1;
  for (int64_t at = first; at < end; ++at) {
    if (!std::exchange(keys[at].is_known, true)) keys[at].write = key_at(look, look.slots[at]);
    const Write* write = keys[at].write;
    const int32_t position = write == nullptr ? -1 : write->content.position;
    const bool is_its_own = position >= 0 && position <= own && !seen.positions[position] &&
                            write->content.prefix == batch_.prefix_for(*seen.row, token, position);
    if (!is_its_own) {
      wrong = wrong.value_or(at);
      continue;
    }
    if (!wrong) before_wrong = position;
    seen.positions[position] = true;
    ++seen.count;
    if (position < oldest) {
      note(token, ", sees past its window", "", StrCat("nothing before position ", oldest),
           StrCat("position ", position), true);
    }
  }
  has_read |= first < end;
  has_passed_the_window |= oldest > 0;
  if (!wrong) return;
  // Tables are in the order of their positions, and most end at the query or just before it.
  const int32_t unseen =
      static_cast<int32_t>(std::find(seen.positions.begin() + oldest, seen.positions.end(), false) -
                           seen.positions.begin());
  note_wrong_cell(look, look.slots[*wrong], token, before_wrong >= 0 ? before_wrong + 1 : unseen);
}

void Sight::note_wrong_cell(const Look& look, int64_t slot, int32_t token, int32_t position) {
  const Query& query = batch_.queries[token];
  const std::string where = StrCat(": slot ", slot);
  if (!has_slot(look.keys, slot) || (look.values && !has_slot(*look.values, slot))) {
    return note(token, ", no page", where,
                StrCat("one of ", counted(look.keys.pages * look.keys.rows, "slot")),
                "none of them", false);
  }
  const std::byte* cell = cell_of(look.keys, slot);
  if (position > query.position) {
    return note(token, ", sees too many tokens", where, "nothing after the query's own position",
                memory_.describe(look.keys, cell, {layer_.same_as.value_or(id_), -1, 0}), false);
  }
  const int32_t owner = layer_.reads_layer.value_or(id_);
  const PrefixHash prefix = batch_.prefix_for(*seen_[token].row, token, position);
  Content content = memory_.content(owner, position, prefix);
  const bool is_of_values = look.values && memory_.holds(look.keys, cell, content);
  if (is_of_values) {
    content = memory_.content(memory_.layers[owner].values_layer.value_or(owner), position, prefix);
    cell = cell_of(*look.values, slot);
  }
  note(token, circumstance_of(memory_.write_at(cell), token, position),
       where + (is_of_values ? " of the values" : ""),
       StrCat("position ", position, " of ", query.request->name(), "'s prefix"),
       memory_.describe(is_of_values ? *look.values : look.keys, cell, content), false);
}

// A drafter has faults that its makers accept. They must not hide others.
std::string Sight::circumstance_of(const Write* found, int32_t token, int32_t position) const {
  const Request& reader = *batch_.queries[token].request;
  if (!batch_.is_drafters) return reader.circumstance;
  if (found == nullptr || found->request < 0) return ", the drafter's, never written";
  if (found->content.position != position) return ", the drafter's, of another position";
  const bool has_its_source = found->source == reader.prefix(position);
  if (found->request != reader.id) {
    return has_its_source ? ", the drafter's, shared though the next token differs"
                          : ", the drafter's, of another request";
  }
  return found->step == step_ && found->is_a_guess ? ", the drafter's, of another beam"
         : found->is_a_guess                       ? ", the drafter's, an old guess"
                                                   : ", the drafter's, made from another token";
}

void Sight::note_missing(int32_t token) {
  const Seen& seen = seen_[token];
  const int32_t own = batch_.queries[token].position;
  const int32_t oldest = model::oldest_attended(layer_.policy, Position{own}).value;
  const int32_t due = std::min(own + 1 - oldest, layer_.most_keys > 0 ? layer_.most_keys : own + 1);
  if (seen.count >= due) return;
  const auto window = std::ranges::subrange(seen.positions.begin() + oldest, seen.positions.end());
  const auto unseen = std::ranges::find(window, false) - seen.positions.begin();
  const auto first_seen = std::ranges::find(window, true) - window.begin();
  const bool is_in_a_tree = !batch_.trees.empty();
  const bool are_the_oldest = first_seen == due - seen.count && seen.count > 0;
  // A tree whose tokens are counted as a chain's loses at most so many.
  const int32_t place_in_row = token - seen.row->first_token;
  const int32_t surplus = place_in_row - (own - batch_.queries[seen.row->first_token].position);
  const char* which = !are_the_oldest                         ? ", misses tokens,"
                      : is_in_a_tree && first_seen <= surplus ? kWindowIsByIndex
                      : first_seen == 1                       ? kWindowIsOneShort
                                                              : ", misses its oldest tokens,";
  const bool is_alone = seen.row->end_token == seen.row->first_token + 1;
  note(token,
       StrCat(which, batch_.is_drafters ? " in a draft"
                     : is_in_a_tree     ? " in a tree"
                     : is_alone         ? " in a decode"
                                        : " in a prefill"),
       "", StrCat(counted(due, "token"), ", from position ", oldest),
       StrCat(counted(seen.count, "token"), ", without position ", unseen), true);
}

void Sight::note(int32_t token, const std::string& kind, const std::string& where,
                 const std::string& expected, const std::string& found, bool is_of_a_mask) {
  Seen& seen = seen_[token];
  seen.has_fault |= !is_of_a_mask;
  const std::string place = layer_.kind + kind;
  if (faults_.contains(place)) return;
  faults_[place] = {place,
                    properties::mismatch(
                        StrCat("step ", step_, ": ", batch_.words(*seen.row), "\n", layer_.words(),
                               ", the query at position ", batch_.queries[token].position, where),
                        expected, found),
                    is_of_a_mask};
}

std::vector<Fault> Sight::close() {
  for (int32_t token = 0; token < std::ssize(seen_); ++token) {
    if (seen_[token].row != nullptr && !seen_[token].has_fault) note_missing(token);
  }
  const auto all = std::views::values(faults_);
  return {all.begin(), all.end()};
}

}  // namespace kvproof::engines
