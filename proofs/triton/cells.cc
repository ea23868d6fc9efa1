#include "proofs/triton/cells.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>

#include "proofs/triton/relations.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton {
namespace {

// Of equal cells, in what one read of data that is taken as it is may name.
constexpr size_t kMostRuns = 8192;

struct Run {
  int64_t first_byte;
  Wide value;
};

Symbolic of_run_at(const Symbolic& offset_bytes, std::span<const Run> runs,
                   const std::function<Wide(Wide)>& meaning) {
  if (runs.size() == 1) return meaning(runs[0].value);
  const size_t half = runs.size() / 2;
  return choose(offset_bytes < runs[half].first_byte,
                of_run_at(offset_bytes, runs.first(half), meaning),
                of_run_at(offset_bytes, runs.subspan(half), meaning));
}

Range range_of_facts(const Facts& facts) {
  return {facts.least ? *facts.least : -kUnbounded, facts.most ? *facts.most : kUnbounded};
}

}  // namespace

Range range_of_type(const ttir::View& view) {
  const int bits = view.element.bits;
  return view.is_signed ? signed_range(bits) : Range{0, (Wide{1} << bits) - 1};
}

Wide stored_at(const ttir::Launch& launch, const ttir::View& view, int64_t offset_bytes) {
  const std::byte* data = launch.storages[view.storage].data;
  if (data == nullptr)
    throw ttir::Unsupported("the contents of `" + view.name + "`, which has none");
  uint64_t bits = 0;
  std::memcpy(&bits, data + view.offset_bytes + offset_bytes, view.element.bytes());
  return ttir::read_as<Wide>(view.is_signed ? ttir::Reading::kSigned : ttir::Reading::kUnsigned,
                             bits, 8 * view.element.bytes());
}

Cells::Cells(const Claim& claim)
    : claim_(claim), views_(claim.launch.views), covering_(views_.size()) {
  for (size_t view = 0; view < views_.size(); ++view) {
    if (views_[view].element.format != ttir::Format::kInteger) continue;
    for (const Facts& facts : claim.facts) {
      const bool is_own = std::cmp_equal(facts.view, view);
      if (is_own || covers(views_[facts.view], views_[view])) covering_[view].push_back(&facts);
    }
  }
}

Range Cells::range_of(ttir::ViewId view) const {
  Range range = range_of_type(views_[view]);
  for (const Facts* facts : covering_[view]) {
    Range own = range_of_facts(*facts);
    if (facts->pad) own = hull(own, {*facts->pad, *facts->pad});
    range = {std::max(range.least, own.least), std::min(range.most, own.most)};
  }
  return range;
}

Lane Cells::read(ttir::ViewId view, const Symbolic& offset_bytes) {
  const std::pair key(view, key_of({offset_bytes}));
  if (const auto known = lanes_.find(key); known != lanes_.end()) return known->second;
  const bool is_as_is = std::ranges::any_of(covering_[view], &Facts::as_is);
  Lane& lane = lanes_[key] =
      is_as_is ? read_as_is(view, offset_bytes) : read_any(view, offset_bytes);
  const Read read{view, offset_bytes, lane.value};
  const int64_t size_bytes = views_[view].element.bytes();
  for (const Facts& facts : claim_.facts) {
    const ttir::View& other = views_[facts.view];
    if (!may_overlap(other, views_[view]) || other.dtype != views_[view].dtype) continue;
    Truth applies = true;
    if (std::ranges::count(covering_[view], &facts) == 0) {
      // Facts of a part of the view reach it through the same cell of that part.
      const Symbolic offset = offset_in(facts.view, read);
      applies = is_inside(views_[view], offset_bytes, size_bytes) && offset % size_bytes == 0 &&
                is_inside(other, offset, size_bytes);
      if (applies.is(false)) continue;
      if (!is_as_is) {
        const Truth is_same = implies(applies, read.value == this->read(facts.view, offset).value);
        const Atom& atom = *read.value.parts[0].atom;
        Algebra::function(atom.name, atom.operands).axioms.push_back(is_same);
      }
    }
    if (!facts.pad) continue;
    Truth& mark = facts.pad_is_sink ? lane.sunk : lane.padded;
    mark = mark || (applies && read.value == *facts.pad);
  }
  return lane;
}

Symbolic Cells::at(ttir::ViewId view, const Index& index) {
  return read(view, offset_at(views_[view], index)).value;
}

Lane Cells::read_as_is(ttir::ViewId id, const Symbolic& offset_bytes) const {
  const ttir::View& view = views_[id];
  const ttir::Footprint footprint = footprint_of(view);
  const int64_t size_bytes = view.element.bytes();
  const Range asked = offset_bytes.range();
  const auto first = static_cast<int64_t>(std::clamp<Wide>(asked.least, 0, view.span_bytes()));
  std::vector<Run> runs;
  Range values = {kUnbounded, -kUnbounded};
  for (int64_t at = first - first % size_bytes; at <= asked.most && at < view.span_bytes();
       at += size_bytes) {
    if (!footprint.holds(at, size_bytes)) continue;
    const Wide value = stored_at(claim_.launch, view, at);
    values = hull(values, {value, value});
    if (runs.size() <= kMostRuns && (runs.empty() || runs.back().value != value)) {
      runs.push_back({at, value});
    }
  }
  if (runs.empty()) return {};
  if (runs.size() > kMostRuns) {
    Atom& any = Algebra::function(absl::StrCat("large.", id), {offset_bytes}, values);
    any.approximation = "a cell of `" + view.name + "`, which is too large to be taken as it is";
    return any.value();
  }
  Lane lane(of_run_at(offset_bytes, runs, std::identity()));
  if (size_bytes < 8) return lane;
  lane.view = of_run_at(offset_bytes, runs, [&](Wide address) -> Wide {
    return view_holding(claim_.launch, static_cast<uint64_t>(address));
  });
  return lane;
}

Lane Cells::read_any(ttir::ViewId id, const Symbolic& offset_bytes) {
  const ttir::View& view = views_[id];
  const int64_t size_bytes = view.element.bytes();
  // Views with other facts get another function, since a range is claimed also outside the view.
  std::string name =
      absl::StrCat("memory.", view.storage, ".", view.dtype, ".", view.offset_bytes % size_bytes);
  for (const Facts* facts : covering_[id]) absl::StrAppend(&name, ".", facts - claim_.facts.data());
  Atom& atom =
      Algebra::function(name, {(offset_bytes + view.offset_bytes) / size_bytes}, range_of(id));
  atom.role = Role::kCell;
  const Read read{id, offset_bytes, atom.value()};
  reads_.emplace(&atom, read);
  for (const Facts* facts : covering_[id]) atom.axioms.push_back(own_facts(*facts, read));
  return read.value;
}

Symbolic Cells::offset_in(ttir::ViewId other, const Read& read) const {
  return read.offset_bytes + (views_[read.view].offset_bytes - views_[other].offset_bytes);
}

Truth Cells::own_facts(const Facts& facts, const Read& read) const {
  const ttir::View& view = views_[facts.view];
  const Symbolic offset = offset_in(facts.view, read);
  const Range range = range_of_facts(facts);
  Truth holds = is_in(read.value, range);
  if (facts.distinct) {
    // No two cells are equal exactly if some function finds the cell from its value.
    const std::string inverse = absl::StrCat("place.", &facts - claim_.facts.data());
    holds =
        holds && Algebra::function(inverse, {read.value}).value() == offset / view.element.bytes();
  }
  if (facts.rising && !view.shape.empty()) {
    const Symbolic column = index_at(view, offset).back();
    const Symbolic before = column * facts.rising->least;
    const Symbolic after = (view.shape.back() - 1 - column) * facts.rising->least;
    holds = holds && is_in(read.value - before, {range.least, kUnbounded}) &&
            is_in(read.value + after, {-kUnbounded, range.most});
  }
  if (facts.pad) holds = holds || read.value == *facts.pad;
  return implies(is_inside(views_[read.view], read.offset_bytes, view.element.bytes()), holds);
}

std::vector<Cells::Read> Cells::reads_of(const Atom& atom) const {
  std::vector<Read> reads;
  for (auto [one, end] = reads_.equal_range(&atom); one != end; ++one) reads.push_back(one->second);
  return reads;
}

std::vector<Truth> Cells::relations_naming(const Read& read) {
  const auto index_in = [&](ttir::ViewId view) -> std::optional<Index> {
    if (!may_overlap(views_[view], views_[read.view])) return {};
    return index_at(views_[view], offset_in(view, read));
  };
  const CellAt cell_at = [&](ttir::ViewId view, const Index& index) { return at(view, index); };
  std::vector<Truth> instances;
  for (const Facts& facts : claim_.facts) {
    for (const Relation& relation : facts.relations) {
      const auto add = [&](const std::optional<Index>& axes) {
        if (!axes) return;
        instances.push_back(instance_of(relation, claim_.launch, facts.view, *axes, cell_at));
      };
      add(index_in(facts.view));
      for (const Relation::Read& named : relation.reads) {
        const std::optional<Index> index = index_in(named.view);
        if (index) add(axes_naming(named, views_[facts.view], *index));
      }
    }
  }
  return instances;
}

Truth Cells::Rising::orders(const Placed& a, const Placed& b) const {
  Index in_row_of_a = a.index;
  in_row_of_a.back() = b.index.back();
  const Symbolic apart = b.index.back() - a.index.back();
  const Symbolic rise = b.value - a.value;
  return implies(apart >= 0 && a.exists && b.exists && are_equal(in_row_of_a, b.index),
                 rise >= apart * steps.least && rise <= apart * steps.most);
}

std::vector<Cells::Rising> Cells::risings(const std::vector<Read>& reads) const {
  std::vector<Read> in_order = reads;
  std::ranges::sort(in_order, {}, [&](const Read& read) {
    const Symbolic& offset = read.offset_bytes;
    return offset.is_number() ? offset.constant + views_[read.view].offset_bytes : kUnbounded;
  });
  std::vector<Rising> all;
  for (const Facts& facts : claim_.facts) {
    if (!facts.rising || views_[facts.view].shape.empty()) continue;
    Rising& rising = all.emplace_back(*facts.rising);
    for (const Read& read : in_order) {
      if (std::ranges::count(covering_[read.view], &facts) == 0) continue;
      const ttir::View& view = views_[read.view];
      rising.cells.push_back({is_inside(view, read.offset_bytes, view.element.bytes()),
                              index_at(views_[facts.view], offset_in(facts.view, read)),
                              read.value});
    }
  }
  return all;
}

}  // namespace kvproof::proofs::triton
