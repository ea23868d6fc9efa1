#include "properties/histories/kernel_inputs/smaller.h"

#include <algorithm>
#include <concepts>
#include <functional>
#include <utility>

#include "properties/histories/kernel_inputs/fields.h"

namespace kvproof::properties {
namespace {

// These bound the candidates of a list that cannot be made short.
constexpr size_t kMostStretches = 64;
constexpr size_t kMostLoweredItems = 16;

// Calls `offer` with `value` set to each smaller one in turn, and then restores it.
template <class T>
void offer_smaller(T& value, const std::function<void()>& offer) {
  const T old = value;
  const auto attempt = [&](T smaller) {
    value = std::move(smaller);
    offer();
    value = old;
  };
  if constexpr (std::signed_integral<T>) {
    for (T gap = old; gap != 0; gap /= 2) attempt(old - gap);
  } else if constexpr (std::same_as<T, float>) {
    attempt(1);
  } else if constexpr (std::is_scalar_v<T>) {
    attempt(T{});
  } else if constexpr (requires { value.value; }) {
    offer_smaller(value.value, offer);
  } else if constexpr (std::ranges::range<T>) {
    for (size_t count = old.size(); count > 0 && old.size() / count <= kMostStretches; count /= 2) {
      for (size_t first = 0; first < old.size(); first += count) {
        T shorter = old;
        shorter.erase(shorter.begin() + first,
                      shorter.begin() + std::min(first + count, old.size()));
        attempt(std::move(shorter));
      }
    }
    if (old.size() > kMostLoweredItems) return;
    for (auto& item : value) offer_smaller(item, offer);
  } else {
    for_each_field(value, [&](const char* /*name*/, auto& field) { offer_smaller(field, offer); });
  }
}

// Groups keep their names, and blocks their distance from the first of their pool.
KernelInput moved_to(const Config& config, const KernelInput& old) {
  const auto is_group = [&](int32_t group) {
    return group >= 0 && group < old.config.group_count();
  };
  const auto new_group = [&](int32_t group) {
    const auto found =
        std::ranges::find(config.groups, old.config.groups[group].name, &GroupConfig::name);
    return static_cast<int32_t>(found - config.groups.begin());
  };
  const auto move_block = [&](int32_t group, BlockId& block) {
    if (new_group(group) == config.group_count()) return;
    const int32_t from = old.config.pools[old.config.groups[group].pool].first_block;
    const int32_t to = config.pools[config.groups[new_group(group)].pool].first_block;
    if (block.value >= from) block.value -= from - to;
  };
  KernelInput input = old;
  input.config = config;
  input.rank = std::min(old.rank, config.ranks - 1);
  if (!traits_of(old.kernel).kinds.empty()) input.group = new_group(old.group);
  for (auto* cells : {&input.cells, &input.updates}) {
    for (KernelInput::Cell& cell : *cells) {
      if (!is_group(cell.group)) continue;
      move_block(cell.group, cell.block);
      cell.group = new_group(cell.group);
    }
  }
  for (auto& [source, destination] : input.copies) {
    move_block(old.group, source);
    move_block(old.group, destination);
  }
  input.stale_sides.clear();
  for (int32_t group = 0; group < std::ssize(old.stale_sides); ++group) {
    if (new_group(group) < config.group_count())
      input.stale_sides.push_back(old.stale_sides[group]);
  }
  return input;
}

// The rows after it move up, in the tables and wherever they are named.
KernelInput without_table_row(KernelInput input, int32_t table_row) {
  const auto remove_from = [&](auto& items) {
    std::erase_if(items, [&](const auto& item) { return item.table_row == table_row; });
    for (auto& item : items) item.table_row -= item.table_row > table_row ? 1 : 0;
  };
  remove_from(input.cells);
  remove_from(input.updates);
  remove_from(input.batch);
  remove_from(input.selections);
  --input.config.max_requests;
  return input;
}

}  // namespace

std::vector<KernelInput> smaller_inputs(const KernelInput& input,
                                        const std::vector<Config>& configs) {
  std::vector<KernelInput> all;
  const auto offer = [&](const KernelInput& candidate) {
    if (candidate != input && !flaw_of(candidate)) all.push_back(candidate);
  };
  for (int32_t row = 0; row < std::min<int32_t>(input.config.max_requests, kMostStretches); ++row) {
    offer(without_table_row(input, row));
  }
  KernelInput changed = input;
  offer_smaller(changed, [&] { offer(changed); });
  for (const Config& config : configs) {
    if (validate(config).ok()) offer(moved_to(config, input));
  }
  return all;
}

}  // namespace kvproof::properties
