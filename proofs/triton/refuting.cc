#include "proofs/triton/refuting.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <numeric>

#include "proofs/triton/contents.h"
#include "proofs/triton/premises.h"
#include "proofs/triton/replay.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton {
namespace {

constexpr size_t kMostMinimizedCells = 12;

std::string subject_words(const Suspicion& suspicion) {
  const std::string access = access_words(*suspicion.access.op);
  switch (suspicion.property) {
    case Property::kBounds:
      return access + " stays inside its tensor";
    case Property::kOverflow:
      return "the address of " + access + " does not overflow";
    case Property::kPadding:
      return access + " writes nothing for padding";
    case Property::kReserved:
      return access + " spares the reserved rows";
    case Property::kRace:
      break;
  }
  return access + " does not race with " + access_words(*suspicion.other->op);
}

class Refuter {
 public:
  Refuter(World& world, const Suspicion& suspicion)
      : world_(world),
        questions_(world.questions),
        suspicion_(suspicion),
        access_(suspicion.access) {
    choices_ = access_.choices();
    if (suspicion.other != nullptr) {
      std::ranges::copy(suspicion.other->choices(), std::back_inserter(choices_));
    }
  }

  Outcome settle() {
    // A first question with no more than the goal is the quickest to clear.
    Answer answer = questions_.ask(suspicion_.goal, questions_.long_time());
    if (answer == Answer::kPossible) answer = find_smallest({});
    if (answer == Answer::kPossible && !can_be_made_whole()) {
      const Ties ties = ties_of(world_);
      answer = find_smallest(ties);
      if (answer == Answer::kImpossible && !can_hold(world_, ties)) {
        return doubt(Obstacle::kVacuous, "no tensors were found of which all the facts hold");
      }
    }
    if (answer == Answer::kImpossible) return Cleared();
    if (answer == Answer::kUnknown) {
      return doubt(Obstacle::kTimeOut, "the solver ran out of time");
    }
    // The executor shows a write, but not that its address came from padding.
    const Truth& padded = access_.pointer.padded;
    if (suspicion_.property == Property::kPadding && is_approximate(padded.bit())) {
      return doubt(Obstacle::kApproximation,
                   "it depends on " + questions_.pose(padded).approximation());
    }
    std::variant<Refutation, std::string> replayed = replay(world_, contents_.value(), example_);
    if (auto* refutation = std::get_if<Refutation>(&replayed)) {
      refutation->cells = cells_;
      const bool is_expected =
          refutation->property == suspicion_.property && refutation->view == example_.view;
      if (is_expected) refutation->safe = safe_;
      return *refutation;
    }
    const std::string approximation = question_.approximation();
    if (approximation.empty())
      return doubt(Obstacle::kNotReplayed, std::get<std::string>(replayed));
    return doubt(Obstacle::kApproximation, "it depends on " + approximation);
  }

 private:
  Doubt doubt(Obstacle obstacle, const std::string& why) const {
    return {obstacle, access_.id, absl::StrCat("whether ", subject_words(suspicion_), ": ", why),
            suspicion_.property};
  }

  Answer find_smallest(const Ties& ties) {
    std::vector<Symbolic> mentioned = ties.cells;
    mentioned.insert(mentioned.end(), choices_.begin(), choices_.end());
    mentioned.insert(mentioned.end(),
                     {access_.pointer.meant, access_.pointer.value, access_.pointer.view});
    question_ = questions_.pose(suspicion_.goal, mentioned, ties.hold);
    const Answer answer = questions_.ask(question_, true, questions_.long_time());
    if (answer != Answer::kPossible) return answer;
    kept_ = true;
    if (suspicion_.property == Property::kOverflow) find_safe_size();
    Truth as_executed = true;
    for (const Atom* atom : question_.own_atoms) {
      if (atom->role == Role::kUndefined) as_executed = as_executed && atom->value() == 0;
    }
    prefer(as_executed);
    for (const Symbolic& choice : choices_) questions_.minimize(question_, choice, kept_);
    for (size_t at = 0; at < std::min(question_.own_reads, kMostMinimizedCells); ++at) {
      const Symbolic& value = question_.reads[at].value;
      questions_.minimize(question_, larger(value, value * -1), kept_);
    }
    note_solution();
    return answer;
  }

  bool prefer(const Truth& wish) {
    const bool is_granted =
        questions_.holds(wish) ||
        questions_.ask(question_, kept_ && wish, kShortQuestion) == Answer::kPossible;
    if (is_granted) kept_ = kept_ && wish;
    return is_granted;
  }

  // In a smaller tensor, an access that overflows would be meant for a row that does not exist.
  void find_safe_size() {
    safe_.reset();
    const Wide id = questions_.value_of(access_.pointer.view);
    const Symbolic& meant = access_.pointer.meant;
    if (id < 0 || questions_.ask(question_, meant < 0, kShortQuestion) != Answer::kImpossible)
      return;
    const ttir::View& view = world_.launch.views[static_cast<size_t>(id)];
    std::vector<size_t> axes(view.shape.size());
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(axes, {}, [&](size_t axis) { return std::pair(-view.strides[axis], axis); });
    std::erase_if(axes,
                  [&](size_t axis) { return view.shape[axis] == 1 || view.strides[axis] == 0; });
    if (axes.size() > 2 && view.shape[axes[0]] == 2) {
      find_safe_size_of_halves(view, axes[0], axes[1]);
      return;
    }
    int64_t copies = 1;
    for (const size_t axis : axes) {
      const int64_t row_bytes = view.strides[axis] * view.element.bytes();
      if (!questions_.minimize(question_, meant / row_bytes, kept_)) return;
      const Wide rows = questions_.value_of(meant / row_bytes);
      if (rows >= view.shape[axis]) return;
      if (rows > 0) {
        const auto safe_rows = static_cast<int64_t>(rows);
        safe_ = {safe_rows, safe_rows * row_bytes * copies, static_cast<int32_t>(axis)};
        return;
      }
      copies *= view.shape[axis];
    }
  }

  // With keys before values, a smaller pool also has its values sooner.
  void find_safe_size_of_halves(const ttir::View& view, size_t halves, size_t axis) {
    const Symbolic& meant = access_.pointer.meant;
    const int64_t row_bytes = view.strides[axis] * view.element.bytes();
    if (!questions_.minimize(question_, meant / row_bytes, kept_)) return;
    auto rows = static_cast<int64_t>(questions_.value_of(meant / row_bytes));
    if (rows >= 2 * view.shape[axis]) return;
    const Symbolic own_row =
        meant % (Wide{view.strides[halves]} * view.element.bytes()) / row_bytes;
    const bool counts_both =
        questions_.ask(question_, own_row < rows, kShortQuestion) != Answer::kImpossible;
    if (counts_both) rows /= 2;
    // The question may have left a solution that is not the smallest.
    questions_.ask(question_, kept_, questions_.long_time());
    if (rows > 0) safe_ = {rows, 2 * rows * row_bytes, static_cast<int32_t>(axis)};
  }

  std::vector<int64_t> numbers_of(const Index& values) {
    std::vector<int64_t> numbers;
    for (const Symbolic& value : values) {
      numbers.push_back(static_cast<int64_t>(questions_.value_of(value)));
    }
    return numbers;
  }

  ttir::Site site_of(const Access& access) {
    ttir::Site site{.op = access.id, .lane = numbers_of(access.lane)};
    std::ranges::copy(numbers_of(access.scope->program), site.program.begin());
    return site;
  }

  // Where the solution has the cell that a read names, if that exists.
  std::optional<int64_t> place_of(const Cells::Read& read) {
    const ttir::View& view = world_.launch.views[read.view];
    const Wide offset_bytes = questions_.value_of(read.offset_bytes);
    if (!is_inside(view, offset_bytes, view.element.bytes()).is(true)) return {};
    return static_cast<int64_t>(offset_bytes);
  }

  void note_solution() {
    const std::vector<int64_t> pointer = numbers_of({access_.pointer.view, access_.pointer.value});
    example_ = {suspicion_.property,
                site_of(access_),
                {},
                static_cast<ttir::ViewId>(pointer[0]),
                pointer[1]};
    if (suspicion_.other != nullptr) example_.other = site_of(*suspicion_.other);
    contents_.emplace(world_.claim);
    cells_.clear();
    pinned_ = true;
    std::set<std::pair<ttir::StorageId, int64_t>> shown;
    for (size_t at = 0; at < question_.reads.size(); ++at) {
      const Cells::Read& read = question_.reads[at];
      const std::optional<int64_t> place = place_of(read);
      if (!place) continue;
      const ttir::View& view = world_.launch.views[read.view];
      const Wide value = questions_.value_of(read.value);
      contents_->fix(read.view, *place, value);
      pinned_ = pinned_ && world_.cells.read(read.view, *place).value == value;
      if (at >= question_.own_reads ||
          !shown.emplace(view.storage, view.offset_bytes + *place).second)
        continue;
      cells_.push_back(
          {read.view, numbers_of(index_at(view, *place)), static_cast<int64_t>(value)});
    }
    std::ranges::sort(cells_, {}, [](const Cell& cell) { return std::tie(cell.view, cell.index); });
  }

  // Gives values to all the cells that facts tie to those of the counterexample.
  bool can_be_made_whole() {
    const Ties ties = ties_of(world_);
    if (ties.cells.empty()) return true;
    Question whole = questions_.pose(ties.hold && pinned_, ties.cells);
    if (questions_.ask(whole, true, questions_.long_time()) != Answer::kPossible) return false;
    for (const Cells::Read& read : whole.reads) {
      if (const std::optional<int64_t> place = place_of(read)) {
        contents_.value().fix(read.view, *place, questions_.value_of(read.value));
      }
    }
    return true;
  }

  World& world_;
  Questions& questions_;
  const Suspicion& suspicion_;
  const Access& access_;
  Index choices_;
  Question question_;
  Truth kept_ = true;
  Truth pinned_ = true;
  Example example_;
  std::optional<Contents> contents_;
  std::vector<Cell> cells_;
  std::optional<SafeSize> safe_;
};

}  // namespace

Outcome settle(World& world, const Suspicion& suspicion) {
  return Refuter(world, suspicion).settle();
}

}  // namespace kvproof::proofs::triton
