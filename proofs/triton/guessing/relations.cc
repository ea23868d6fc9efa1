#include "proofs/triton/guessing/relations.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstdlib>

#include "base/words.h"
#include "proofs/triton/guessing/captured.h"
#include "proofs/triton/guessing/flow.h"

namespace kvproof::proofs::triton::guessing {
namespace {

using properties::with_commas;

constexpr int kMostRunsOfPadding = 64;
constexpr int64_t kMostPaddedCells = int64_t{1} << 20;

struct Phrase {
  Term term;
  std::string words;

  void add(const Phrase& other, int64_t times) {
    if (times == 0) return;
    const int64_t count = std::abs(times);
    const Term product = count == 1 ? other.term : other.term * count;
    term = times < 0 ? term - product : words.empty() ? product : term + product;
    const char* sign = times < 0 ? (words.empty() ? "-" : " - ") : (words.empty() ? "" : " + ");
    absl::StrAppend(&words, sign, count == 1 ? "" : with_commas(count) + " * ", other.words);
  }
  void add(int64_t number) {
    if (number != 0) add({std::abs(number), with_commas(std::abs(number))}, number < 0 ? -1 : 1);
  }
};

Phrase axis_phrase(size_t axis) {
  return {Relation::axis(axis), std::string(1, static_cast<char>('i' + axis))};
}

Phrase number_phrase(int64_t number) { return {number, with_commas(number)}; }

Phrase cell_phrase(const ttir::Launch& launch, Relation& relation, ViewId view,
                   const std::vector<Phrase>& index) {
  std::vector<Term> terms;
  std::vector<std::string> words;
  for (const Phrase& phrase : index) {
    terms.push_back(phrase.term);
    words.push_back(phrase.words.empty() ? "0" : phrase.words);
  }
  return {relation.cell(view, terms),
          absl::StrCat(launch.views[view].name, "[", absl::StrJoin(words, ", "), "]")};
}

std::vector<Phrase> own_index(const ttir::View& view) {
  std::vector<Phrase> index(view.shape.size());
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = axis_phrase(axis);
  return index;
}

Term flat_index(const ttir::View& view) {
  Term flat = 0;
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    flat = flat * view.shape[axis] + Relation::axis(axis);
  }
  return flat;
}

// Names cells by the index of one of them, the anchor. Programs, lanes and counters are *free*.
class Naming {
 public:
  Naming(const ttir::Launch& launch, const Atoms& atoms, AtomId anchor)
      : launch_(launch), atoms_(atoms) {
    const std::vector<Sum> index = index_of_cell(anchor);
    for (size_t axis = 0; axis < index.size(); ++axis) {
      const Sum free = free_part(index[axis]);
      if (free.empty() || free != without(index[axis], kNone)) continue;
      axes_.try_emplace(free, axis, number_in(index[axis]));
    }
  }

  // Also those that give the index of another.
  static void add_cells(const ttir::Launch& launch, const Atoms& atoms, const Sum& sum,
                        std::vector<AtomId>& cells) {
    for (const auto& [atom, times] : sum) {
      if (!atoms.is(atom, Kind::kCell) || std::ranges::count(cells, atom) > 0) continue;
      cells.push_back(atom);
      add_cells(launch, atoms, sum_of(atoms[atom].parts[0]), cells);
    }
  }

  std::optional<Phrase> phrase(const Sum& sum) {
    Phrase all;
    int64_t number = number_in(sum);
    if (const Sum free = free_part(sum); !free.empty()) {
      if (!axes_.contains(free)) return {};
      all.add(axis_phrase(axes_.at(free).first), 1);
      number -= axes_.at(free).second;
    }
    for (const bool is_added : {true, false}) {
      for (const auto& [atom, times] : sum) {
        if (!atoms_.is(atom, Kind::kCell) || (times > 0) != is_added) continue;
        std::vector<Phrase> index;
        for (const Sum& along : index_of_cell(atom)) {
          const std::optional<Phrase> named = phrase(along);
          if (!named) return {};
          index.push_back(*named);
        }
        all.add(cell_phrase(launch_, relation, atoms_[atom].view, index), times);
      }
    }
    all.add(number);
    return all;
  }

  Relation relation;

 private:
  std::vector<Sum> index_of_cell(AtomId cell) const {
    std::vector<Sum> sums;
    for (const Form& form : index_of(launch_.views[atoms_[cell].view], atoms_[cell].parts[0])) {
      sums.push_back(sum_of(form));
    }
    return sums;
  }

  Sum free_part(Sum sum) const {
    std::erase_if(sum, [&](const auto& entry) {
      return entry.first == kNone || atoms_.is(entry.first, Kind::kCell);
    });
    return sum;
  }

  const ttir::Launch& launch_;
  const Atoms& atoms_;
  std::map<Sum, std::pair<size_t, int64_t>> axes_;  // With what the anchor adds.
};

}  // namespace

std::optional<Anchored> at_most(const ttir::Launch& launch, const Atoms& atoms, const Sum& cells,
                                int64_t most) {
  std::vector<AtomId> anchors;
  Naming::add_cells(launch, atoms, cells, anchors);
  std::ranges::sort(anchors, {}, [&](AtomId cell) {
    return std::pair(number_in(sum_of(atoms[cell].parts[0])) > 0, -cell);
  });
  Sum added = cells;
  std::erase_if(added, [](const auto& entry) { return entry.second < 0; });
  for (const AtomId anchor : anchors) {
    Naming naming(launch, atoms, anchor);
    const std::optional<Phrase> left = naming.phrase(added);
    const std::optional<Phrase> right =
        naming.phrase(plus(plus(added, cells, -1), {{kNone, 1}}, most));
    if (!left || !right) continue;
    naming.relation.holds = left->term <= right->term;
    naming.relation.words = absl::StrCat(left->words.empty() ? "0" : left->words,
                                         " <= ", right->words.empty() ? "0" : right->words);
    return Anchored{atoms[anchor].view, std::move(naming.relation)};
  }
  return {};
}

Anchored compared(const ttir::Launch& launch, Quantity a, Order order, Quantity b) {
  Relation relation;
  const auto phrase = [&](Quantity quantity) {
    Phrase index = axis_phrase(0);
    Phrase here = cell_phrase(launch, relation, quantity.view, {index});
    if (!quantity.is_step) return here;
    index.add(1);
    Phrase step = cell_phrase(launch, relation, quantity.view, {index});
    step.add(here, -1);
    return step;
  };
  const Phrase left = phrase(a);
  const Phrase right = phrase(b);
  const bool is_equal = order == Order::kEqual;
  relation.holds = is_equal ? left.term == right.term : left.term <= right.term;
  relation.words = absl::StrCat(left.words, is_equal ? " == " : " <= ", right.words);
  return {a.is_step ? b.view : a.view, std::move(relation)};
}

Anchored cell_is(const ttir::Launch& launch, ViewId view, int64_t place, int64_t value) {
  Relation relation;
  std::vector<Phrase> index = own_index(launch.views[view]);
  index.back() = number_phrase(place);
  const Phrase cell = cell_phrase(launch, relation, view, index);
  relation.holds = cell.term == value;
  relation.words = absl::StrCat(cell.words, " == ", with_commas(value));
  return {view, std::move(relation)};
}

Anchored owned(const ttir::Launch& launch, ViewId owners, ViewId offsets, bool is_end) {
  Relation relation;
  const Phrase own = axis_phrase(0);
  Phrase owner = cell_phrase(launch, relation, owners, {own});
  if (is_end) owner.add(1);
  const Phrase offset = cell_phrase(launch, relation, offsets, {owner});
  relation.holds = is_end ? own.term < offset.term : offset.term <= own.term;
  relation.words = is_end ? absl::StrCat(own.words, " < ", offset.words)
                          : absl::StrCat(offset.words, " <= ", own.words);
  return {owners, std::move(relation)};
}

Anchored total_at_most(const ttir::Launch& launch, ViewId ends, std::optional<ViewId> starts,
                       int64_t most) {
  Relation relation;
  Term total = 0;
  for (int64_t row = 0; row < launch.views[ends].shape[0]; ++row) {
    total = total + relation.cell(ends, {Term(row)});
    if (starts) total = total - relation.cell(*starts, {Term(row)});
  }
  relation.holds = total <= most;
  relation.words =
      absl::StrCat("sum(", launch.views[ends].name,
                   starts ? " - " + launch.views[*starts].name : "", ") <= ", with_commas(most));
  return {ends, std::move(relation)};
}

Anchored apart(const ttir::Launch& launch, ViewId a, ViewId b, std::optional<int64_t> pad,
               bool spares_own) {
  Relation relation;
  const ttir::View& other = launch.views[b];
  const Term own = cell_phrase(launch, relation, a, own_index(launch.views[a])).term;
  for (int64_t flat = 0; flat < other.elements(); ++flat) {
    std::vector<Term> index(other.shape.size());
    int64_t rest = flat;
    for (size_t axis = index.size(); axis-- > 0; rest /= other.shape[axis]) {
      index[axis] = rest % other.shape[axis];
    }
    const Fact is_spared = spares_own ? Relation::axis(0) == index.front() : Fact(false);
    relation.holds = relation.holds && (is_spared || own != relation.cell(b, index));
  }
  if (pad) relation.holds = own == *pad || relation.holds;
  relation.words =
      absl::StrCat("none is also in ", spares_own ? "another row of " : "", other.name);
  return {a, std::move(relation)};
}

Anchored free_in_columns(const ttir::Launch& launch, ViewId id, const std::set<int64_t>& columns,
                         int64_t most) {
  const ttir::View& view = launch.views[id];
  Relation relation{.words = absl::StrCat("its present contents, or from 0 to ", with_commas(most),
                                          " in column ", absl::StrJoin(columns, " and "))};
  const Term cell = cell_phrase(launch, relation, id, own_index(view)).term;
  int64_t flat = 0;
  for (const int64_t offset_bytes : offsets_of(view)) {
    const int64_t value = value_at(launch, id, offset_bytes);
    const bool is_free = columns.contains(flat % view.shape.back()) && value >= 0;
    const Fact is_legal = cell == value || (is_free && in_range(cell, 0, most + 1));
    relation.holds = relation.holds && implies(flat_index(view) == flat++, is_legal);
  }
  return {id, std::move(relation)};
}

std::optional<Anchored> padded_as_captured(const ttir::Launch& launch, ViewId id, int64_t pad) {
  const ttir::View& view = launch.views[id];
  if (!has_data(launch, id) || view.elements() > kMostPaddedCells) return {};
  const std::vector<int64_t> offsets = offsets_of(view);
  const auto is_pad = [&](int64_t at) {
    return at < std::ssize(offsets) && value_at(launch, id, offsets[at]) == pad;
  };
  Fact was_pad = false;
  for (int64_t at = 0, runs = 0; at < std::ssize(offsets); ++at) {
    if (!is_pad(at)) continue;
    if (++runs > kMostRunsOfPadding) return {};
    const int64_t first = at;
    while (is_pad(at)) ++at;
    was_pad = was_pad || in_range(flat_index(view), first, at);
  }
  Relation relation{.words = "padded where it was in the launch"};
  const Fact holds_pad = cell_phrase(launch, relation, id, own_index(view)).term == pad;
  relation.holds = implies(was_pad, holds_pad) && implies(holds_pad, was_pad);
  return Anchored{id, std::move(relation)};
}

}  // namespace kvproof::proofs::triton::guessing
