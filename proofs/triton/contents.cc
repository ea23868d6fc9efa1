#include "proofs/triton/contents.h"

#include <algorithm>
#include <cstring>
#include <random>

#include "proofs/triton/relations.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton {
namespace {

constexpr int64_t kMostRelatedCells = 1 << 16;
constexpr int32_t kMostNestedCells = 200;

// Finite and near 1 in any format: the top bits are those of such a number.
void fill_with_noise(const ttir::View& view, uint64_t seed, std::span<std::byte> page) {
  std::mt19937_64 random(seed);
  const auto size_bytes = static_cast<size_t>(view.element.bytes());
  for (size_t at = 0; at < page.size(); ++at) {
    const bool is_top = at % size_bytes == size_bytes - 1;
    const bool is_narrow = size_bytes == 1 || view.element.format == ttir::Format::kFloat16;
    const uint64_t noise = random();
    const bool is_exponent = size_bytes == 8 && at % size_bytes == 6;
    page[at] = static_cast<std::byte>(is_exponent ? 0xe0 | noise
                                      : !is_top   ? noise
                                      : is_narrow ? 0x30 | (noise & 0xf)
                                                  : 0x3f);
  }
}

bool has_cell(const ttir::View& view, ttir::StorageId storage, int64_t place_bytes) {
  const int64_t offset_bytes = place_bytes - view.offset_bytes;
  return view.storage == storage && view.element.format == ttir::Format::kInteger &&
         offset_bytes % view.element.bytes() == 0 &&
         footprint_of(view).holds(offset_bytes, view.element.bytes());
}

}  // namespace

void Contents::fix(ttir::ViewId id, int64_t offset_bytes, Wide value) {
  const ttir::View& view = claim_.launch.views[id];
  const Place place = place_of(view, offset_bytes);
  if (!fixed_.try_emplace(place, value, view.element.bytes()).second) return;
  for (const Facts& facts : claim_.facts) {
    const bool applies = has_cell(claim_.launch.views[facts.view], place.first, place.second);
    if (facts.distinct && applies) used_[&facts].insert(value);
  }
}

ttir::Launch Contents::launch() {
  ttir::Launch sparse = claim_.launch;
  for (ttir::StorageId id = 0; id < std::ssize(sparse.storages); ++id) {
    sparse.storages[id].data = nullptr;
    sparse.storages[id].fill = [this, id](int64_t first_byte, std::span<std::byte> page) {
      fill(id, first_byte, page);
    };
  }
  return sparse;
}

bool Contents::is_legal() {
  for (const Facts& facts : claim_.facts) {
    if (facts.relations.empty()) continue;
    const ttir::View& view = claim_.launch.views[facts.view];
    for (const auto& [place, content] : fixed_) {
      if (has_cell(view, place.first, place.second) &&
          !keeps_relations(facts, index_at(view, place.second - view.offset_bytes))) {
        return false;
      }
    }
    const int64_t cells = view.elements() <= kMostRelatedCells ? view.elements() : 0;
    for (int64_t cell = 0; cell < cells && is_legal_; ++cell) {
      if (!keeps_relations(facts, index_of_element(view.shape, cell))) return false;
    }
  }
  while (!put_off_.empty() && is_legal_) {
    const auto [facts, index] = put_off_.back();
    put_off_.pop_back();
    if (!keeps_relations(*facts, index)) return false;
  }
  return is_legal_;
}

void Contents::fill(ttir::StorageId storage, int64_t first_byte, std::span<std::byte> page) {
  const std::vector<ttir::View>& views = claim_.launch.views;
  const auto own = std::ranges::find(views, storage, &ttir::View::storage);
  if (own == views.end()) return;
  if (own->element.format != ttir::Format::kInteger || own->element.bits == 8) {
    fill_with_noise(*own, (static_cast<uint64_t>(first_byte) << 8) + storage, page);
  }
  const int64_t end_byte = first_byte + std::ssize(page);
  const auto write = [&](int64_t place_bytes, Wide value, int64_t size_bytes) {
    std::memcpy(&page[place_bytes - first_byte], &value,
                std::min(size_bytes, end_byte - place_bytes));
  };
  for (const Facts& facts : claim_.facts) {
    const ttir::View& view = views[facts.view];
    const int64_t size_bytes = view.element.bytes();
    for (int64_t at = first_byte; at < end_byte && view.storage == storage; at += size_bytes) {
      if (has_cell(view, storage, at))
        write(at, value_at(view, at - view.offset_bytes), size_bytes);
    }
  }
  const auto end = fixed_.lower_bound({storage, end_byte});
  for (auto one = fixed_.lower_bound({storage, first_byte}); one != end; ++one) {
    write(one->first.second, one->second.value, one->second.size_bytes);
  }
}

Wide Contents::value_at(const ttir::View& view, int64_t offset_bytes) {
  const Place place = place_of(view, offset_bytes);
  if (const auto known = fixed_.find(place); known != fixed_.end()) return known->second.value;
  if (const auto known = chosen_.find(place); known != chosen_.end()) return known->second;
  std::vector<const Facts*> all;
  for (const Facts& facts : claim_.facts) {
    if (!has_cell(claim_.launch.views[facts.view], place.first, place.second)) continue;
    if (facts.as_is) return stored_at(claim_.launch, view, offset_bytes);
    all.push_back(&facts);
  }
  for (const Wide value : proposals(place, all)) {
    chosen_[place] = value;
    const auto allows = [&](const Facts* facts) { return is_allowed(*facts, place, value); };
    const Range of_type = range_of_type(view);
    if (value < of_type.least || value > of_type.most || !std::ranges::all_of(all, allows))
      continue;
    for (const Facts* facts : all) {
      if (facts->distinct) used_[facts].insert(value);
    }
    return value;
  }
  is_legal_ = false;
  return chosen_[place];
}

std::vector<Wide> Contents::proposals(const Place& place, const std::vector<const Facts*>& all) {
  std::vector<Wide> values;
  std::vector<Wide> last_resorts = {0, 1};
  for (const Facts* facts : all) {
    if (facts->rising) return {least_rising(*facts, place)};
    const Wide least =
        std::max<Wide>(facts->least.value_or(0), std::min<int64_t>(facts->most.value_or(0), 0));
    Wide& unused = least_unused_.try_emplace(facts, least).first->second;
    while (facts->distinct && (used_[facts].contains(unused) || unused == facts->pad)) ++unused;
    values.insert(values.end(), {unused + (unused == facts->pad ? 1 : 0), unused + 1});
    if (facts->pad) last_resorts.push_back(*facts->pad);
    if (facts->most) last_resorts.push_back(*facts->most);
    if (facts->least) last_resorts.push_back(*facts->least);
  }
  values.insert(values.end(), last_resorts.begin(), last_resorts.end());
  return values;
}

Wide Contents::least_rising(const Facts& facts, const Place& place) const {
  const ttir::View& view = claim_.launch.views[facts.view];
  const Steps steps = facts.rising.value();
  const auto index_of = [&](const Place& of) {
    return index_at(view, of.second - view.offset_bytes);
  };
  Index index = index_of(place);
  if (index.empty()) return facts.least.value_or(0);
  const Wide column = index.back().constant;
  Wide least = facts.least.value_or(0) + std::max<Wide>(column * steps.least, 0);
  for (const auto& [other, content] : fixed_) {
    if (!has_cell(view, other.first, other.second)) continue;
    const Index there = index_of(other);
    index.back() = there.back();
    if (!are_equal(index, there).is(true)) continue;
    const Wide apart = column - there.back().constant;
    least = std::max(least, content.value + apart * (apart > 0 ? steps.least : steps.most));
  }
  return least;
}

bool Contents::is_allowed(const Facts& facts, const Place& place, Wide value) {
  const std::vector<ttir::View>& views = claim_.launch.views;
  const bool is_plain = value >= facts.least.value_or(INT64_MIN) &&
                        value <= facts.most.value_or(INT64_MAX) &&
                        !(facts.distinct && used_[&facts].contains(value));
  if (!is_plain && value != facts.pad) return false;
  const ttir::View& view = views[facts.view];
  if (facts.relations.empty()) return true;
  Index index = index_at(view, place.second - view.offset_bytes);
  // A relation may name the next cell, and so on to the end of a long tensor.
  if (depth_ == kMostNestedCells) {
    put_off_.emplace_back(&facts, std::move(index));
    return true;
  }
  ++depth_;
  const bool is_kept = keeps_relations(facts, index);
  --depth_;
  return is_kept;
}

bool Contents::keeps_relations(const Facts& facts, const Index& index) {
  const std::vector<ttir::View>& views = claim_.launch.views;
  const CellAt cell_at = [&](ttir::ViewId view, const Index& at) {
    return value_at(views[view], static_cast<int64_t>(offset_at(views[view], at).constant));
  };
  return std::ranges::all_of(facts.relations, [&](const Relation& relation) {
    return instance_of(relation, claim_.launch, facts.view, index, cell_at).is(true);
  });
}

}  // namespace kvproof::proofs::triton
