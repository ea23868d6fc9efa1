#include "proofs/triton/guessing/forms.h"

#include <algorithm>
#include <limits>

namespace kvproof::proofs::triton::guessing {
namespace {

constexpr size_t kMostSummands = 64;
constexpr size_t kMostAlternatives = 16;

int64_t capped(ttir::Wide number) {
  constexpr ttir::Wide kMost = std::numeric_limits<int64_t>::max();
  return static_cast<int64_t>(std::clamp(number, -kMost, kMost));
}

}  // namespace

int64_t capped_product(int64_t a, int64_t b) { return capped(ttir::Wide{a} * b); }
int64_t capped_sum(int64_t a, int64_t b) { return capped(ttir::Wide{a} + b); }

Sum sum_of(const Form& form) {
  Sum sum;
  for (const Summand& summand : form) {
    sum[summand.atom] = capped_sum(sum[summand.atom], summand.times);
  }
  std::erase_if(sum, [](const auto& entry) { return entry.second == 0; });
  return sum;
}

Sum plus(Sum a, const Sum& b, int64_t times) {
  for (const auto& [atom, count] : b) a[atom] = capped_sum(a[atom], capped_product(count, times));
  std::erase_if(a, [](const auto& entry) { return entry.second == 0; });
  return a;
}

Form plus(Form a, const Form& b, int64_t times) {
  std::ranges::move(scaled(b, {.times = times}), std::back_inserter(a));
  if (a.size() <= kMostSummands) return a;
  Form merged;
  for (const auto& [atom, count] : sum_of(a)) merged.push_back({atom, count});
  return merged;
}

Form scaled(Form form, const Summand& number) {
  if (number.times == 0) return {};
  for (Summand& summand : form) {
    summand.times = capped_product(summand.times, number.times);
    if (summand.factors.size() > kMostSummands) summand.factors.clear();
    summand.factors.insert(summand.factors.end(), number.factors.begin(), number.factors.end());
  }
  return form;
}

int64_t number_in(const Sum& sum) { return sum.contains(kNone) ? sum.at(kNone) : 0; }

Sum without(Sum sum, AtomId atom) {
  sum.erase(atom);
  return sum;
}

std::optional<int64_t> as_number(const Form& form) {
  const Sum sum = sum_of(form);
  return without(sum, kNone).empty() ? std::optional(number_in(sum)) : std::nullopt;
}

Form Atoms::form_of(Atom atom) {
  std::vector<Sum> sums(atom.parts.size());
  std::ranges::transform(atom.parts, sums.begin(), sum_of);
  const auto [known, is_new] =
      ids_.try_emplace({atom.kind, atom.number, atom.view, sums}, std::ssize(all_));
  if (is_new) {
    with_cell_.push_back(atom.kind == Kind::kCell ||
                         std::ranges::any_of(sums, [&](const Sum& sum) { return has_cell(sum); }));
    all_.push_back(std::move(atom));
  }
  return {{known->second, 1}};
}

bool Atoms::has_cell(AtomId id) const { return id != kNone && with_cell_[id]; }

bool Atoms::has_cell(const Sum& sum) const {
  return std::ranges::any_of(sum, [&](const auto& entry) { return has_cell(entry.first); });
}

std::vector<Form> Atoms::alternatives(const Form& form) const {
  std::vector<Form> done;
  std::vector<Form> open = {form};
  while (!open.empty() && done.size() < kMostAlternatives) {
    Form next = std::move(open.back());
    open.pop_back();
    const auto choice = std::ranges::find_if(next, [&](const Summand& summand) {
      return is(summand.atom, Kind::kLeast) || is(summand.atom, Kind::kEither);
    });
    if (choice == next.end()) {
      done.push_back(std::move(next));
      continue;
    }
    for (const Form& part : all_[choice->atom].parts) {
      Form chosen;
      for (const Summand& summand : next) {
        chosen = plus(chosen, summand.atom == choice->atom ? scaled(part, summand) : Form{summand});
      }
      open.push_back(std::move(chosen));
    }
  }
  return done;
}

std::optional<int64_t> Tops::of(AtomId id) const {
  if (id == kNone) return 1;
  const auto [known, is_new] = found.try_emplace(id);
  if (!is_new) return known->second;
  const Atom& atom = atoms[id];
  const auto of_part = [&](size_t part) { return of(sum_of(atom.parts[part])); };
  std::optional<int64_t>& top = known->second;
  switch (atom.kind) {
    case Kind::kProgram:
      return top = grid[atom.number] - 1;
    case Kind::kLane:
    case Kind::kRemainder:
      return top = atom.number - 1;
    case Kind::kCounter:
      if (const auto end = of_part(1)) top = *end - 1;
      return top;
    case Kind::kCell:
      return top = of_cells(atom.view);
    case Kind::kQuotient:
      if (const auto dividend = of_part(0)) top = *dividend / atom.number;
      return top;
    case Kind::kLeast:
    case Kind::kEither: {
      const auto a = of_part(0);
      const auto b = of_part(1);
      if (a && b) return top = atom.kind == Kind::kLeast ? std::min(a, b) : std::max(a, b);
      if (atom.kind == Kind::kLeast) top = a ? a : b;
      return top;
    }
    case Kind::kUnknown:
      break;
  }
  return top;
}

std::optional<int64_t> Tops::of(const Sum& sum) const {
  int64_t total = 0;
  for (const auto& [atom, times] : sum) {
    if (atom != kNone && times < 0) continue;
    const std::optional<int64_t> top = of(atom);
    if (!top) return {};
    total = capped_sum(total, capped_product(*top, times));
  }
  return total;
}

}  // namespace kvproof::proofs::triton::guessing
