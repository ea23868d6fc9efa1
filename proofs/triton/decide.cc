// Each property is shown for an access on the supposition that nothing has gone wrong before it. So
// no run has a first fault, and hence none has any.
#include "proofs/triton/decide.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "base/overloaded.h"
#include "proofs/triton/lane_order.h"
#include "proofs/triton/loop.h"
#include "proofs/triton/premises.h"
#include "proofs/triton/refuting.h"
#include "proofs/triton/replay.h"
#include "proofs/triton/stored_values.h"
#include "proofs/triton/views.h"

namespace kvproof::proofs::triton {
namespace {

using ttir::Code;
using ttir::OpId;

constexpr std::chrono::milliseconds kGlance(500);

// Whether an operation that the prover does not know may touch memory.
bool may_hide_an_access(const ttir::Kernel& kernel, const ttir::Op& op) {
  if (op.code != Code::kOther || op.name == "tt.print") return false;
  if (op.name == "tt.elementwise_inline_asm") {
    const std::string& text = op.text("asm_string");
    return std::ranges::any_of(std::array{"[", "load", "store", "atomic"},
                               [&](const char* word) { return absl::StrContains(text, word); });
  }
  return op.name == "tt.call" || std::ranges::any_of(op.operands, [&](ttir::ValueId operand) {
           const ttir::Type& type = kernel.type(operand);
           return type.is_pointer ||
                  (type.scalar.format == ttir::Format::kOther && type.shape.empty());
         });
}

Doubt out_of_time() { return {Obstacle::kTimeOut, ttir::kNone, "the prover ran out of time"}; }

struct PartAccess : Access {
  Programs* part;
};

class Decision {
 public:
  Decision(const Claim& claim, const Limits& limits, std::set<OpId> stale_loads)
      : world_(claim, limits, std::move(stale_loads)), kernel_(world_.kernel) {}

  // False if there is nothing to decide.
  bool begin() {
    if (std::ranges::min(world_.launch.grid) == 0) return give_up("the grid has no programs");
    if (const std::optional<std::string> why = contradiction(world_)) return give_up(*why);
    parts_ = parts_of_grid(world_);
    for (OpId id = 0; id < std::ssize(kernel_.ops); ++id) {
      const ttir::Op& op = kernel_.ops[id];
      attempt(id, [&] {
        if (may_hide_an_access(kernel_, op)) {
          throw ttir::Unsupported(op_words(op) + ", which may touch memory");
        }
        if (!op.is_access()) return;
        ++verdict_.accesses;
        for (Programs& part : parts_)
          accesses_.push_back({access_of(part.one, id, {"a", "a"}), &part});
        followed_.push_back(id);
      });
    }
    return true;
  }

  // Those of integers that may find what their own program has stored. Other programs would race.
  std::set<OpId> stale_loads() {
    std::set<OpId> stale = world_.stale_loads;
    for_pairs([&](const PartAccess& load, const PartAccess& write) {
      const bool is_followed = !load.op->writes() && kernel_.type(load.op->results[0]).is_integer();
      if (!is_followed || !write.op->writes() || stale.contains(load.id)) return;
      const Access earlier = access_of(write.part->one, write.id, {"c", "c"});
      const bool may_race =
          ask(load.is_live && is_idle(load), kShortQuestion) != Answer::kImpossible;
      const Truth is_seen =
          load.part == write.part && comes_before(earlier, load) && touch_one_byte(earlier, load);
      if (may_race || ask(is_seen, kShortQuestion) != Answer::kImpossible) stale.insert(load.id);
    });
    return stale;
  }

  Verdict finish() {
    try {
      check_all();
    } catch (const OutOfTime&) {
      add(out_of_time());
    }
    drop_doubtful_sizes();
    verdict_.queries = world_.questions.count();
    return verdict_;
  }

  const Verdict& verdict() const { return verdict_; }

  bool may_reach(ttir::ViewId view, int64_t offset_bytes) {
    return !verdict_.doubts.empty() || std::ranges::any_of(accesses_, [&](const Access& access) {
      const Lane& pointer = access.pointer;
      const Truth reaches = access.is_live && pointer.view == view && pointer.meant >= offset_bytes;
      return ask(reaches, kShortQuestion) != Answer::kImpossible;
    });
  }

 private:
  Answer ask(const Truth& goal, std::chrono::milliseconds most) {
    return world_.questions.ask(goal, most);
  }

  void check_all() {
    check_reach();
    for (OpId id = 0; id < std::ssize(kernel_.ops); ++id) {
      const Code code = kernel_.ops[id].code;
      if (code != Code::kFor && code != Code::kWhile) continue;
      for (Programs& part : parts_) attempt(id, [&] { check_counter(part.one, id); });
    }
    for (const Access& access : accesses_) attempt(access.id, [&] { check_alone(access); });
    for_pairs([&](const PartAccess& a, const PartAccess& b) {
      const bool are_atomic = a.op->code > Code::kStore && b.op->code > Code::kStore;
      if ((!a.op->writes() && !b.op->writes()) || are_atomic) return;
      if (&a <= &b) check_race(a, b);
      if (a.part == b.part) check_order(a, b);
    });
  }

  bool give_up(const std::string& why) {
    verdict_.doubts.push_back(
        {Obstacle::kVacuous, ttir::kNone, why + ", so a proof would be empty"});
    return false;
  }

  void add(const Doubt& doubt) {
    if (std::ranges::count(verdict_.doubts, doubt.detail, &Doubt::detail) == 0) {
      verdict_.doubts.push_back(doubt);
    }
  }

  void attempt(OpId op, const std::function<void()>& work) {
    if (world_.questions.is_late()) throw OutOfTime();
    try {
      work();
    } catch (const ttir::Unsupported& error) {
      add({Obstacle::kUnsupported, op, absl::StrCat("the prover cannot follow ", error.what())});
    }
  }

  // In both orders, and each with itself.
  void for_pairs(const std::function<void(const PartAccess&, const PartAccess&)>& check) {
    for (const PartAccess& a : accesses_) {
      for (const PartAccess& b : accesses_) {
        if (may_share_memory(a, b)) attempt(a.id, [&] { check(a, b); });
      }
    }
  }

  void check_reach() {
    const bool has_writes = std::ranges::any_of(kernel_.ops, &ttir::Op::writes);
    std::erase_if(accesses_, [&](const Access& access) {
      return ask(access.is_live, kGlance) == Answer::kImpossible;
    });
    for (const OpId id : followed_) {
      if (std::ranges::count(accesses_, id, &Access::id) == 0) verdict_.unreachable.push_back(id);
    }
    const bool does_work = std::ranges::any_of(
        accesses_, [&](const Access& access) { return access.op->writes() || !has_writes; });
    if (does_work || !verdict_.doubts.empty()) return;
    give_up(has_writes ? "no store can happen" : "no access can happen");
  }

  void check_counter(Scope& program, OpId id) {
    Loop& loop = on_any_trips(program, kernel_.ops[id].block, "a").loop(id);
    const Answer answer = ask(loop.counter_wraps(loop.any_trip("a")), world_.questions.long_time());
    if (answer == Answer::kImpossible) return;
    add({answer == Answer::kUnknown ? Obstacle::kTimeOut : Obstacle::kApproximation, id,
         absl::StrCat("whether the loop at ", short_place(kernel_.ops[id]),
                      " ends before its counter wraps")});
  }

  bool is_same_line(OpId a, OpId b) const {
    return short_place(kernel_.ops[a]) == short_place(kernel_.ops[b]);
  }

  // One that an unrolled copy of this line has already given.
  const Refutation* known_refutation(const Suspicion& suspicion) const {
    for (const Refutation& known : verdict_.refutations) {
      if (known.property == suspicion.property && is_same_line(known.access, suspicion.access.id) &&
          std::ranges::count(suspicion.access.views, known.view) != 0) {
        return &known;
      }
    }
    return nullptr;
  }

  void add(const Refutation& found) {
    for (Refutation& known : verdict_.refutations) {
      if (known.property != found.property || known.view != found.view ||
          !is_same_line(known.blamed, found.blamed)) {
        continue;
      }
      if (found.safe && (!known.safe || found.safe->bytes < known.safe->bytes)) known = found;
      return;
    }
    verdict_.refutations.push_back(found);
  }

  // Whether it is cleared.
  bool check(Suspicion suspicion) {
    if (suspicion.goal.is(false)) return true;
    if (const Refutation* known = known_refutation(suspicion)) {
      if (!known->safe) return false;
      suspicion.goal = suspicion.goal && suspicion.access.pointer.meant < known->safe->bytes;
    }
    const Outcome outcome = settle(world_, suspicion);
    std::visit(
        properties::Overloaded{[](const Cleared&) {}, [&](const auto& found) { add(found); }},
        outcome);
    return std::holds_alternative<Cleared>(outcome);
  }

  void check_alone(const Access& access) {
    const Lane& pointer = access.pointer;
    if (access.views.empty()) {
      throw ttir::Unsupported("the pointer of " + access_words(*access.op) +
                              ", which is in no known tensor");
    }
    // What one property has refuted is left out of the next.
    Truth rest = access.is_live;
    const auto check_that_never = [&](Property property, const Truth& fault) {
      if (!check({property, rest && fault, access})) rest = rest && !fault;
    };
    if (access.op->writes()) check_that_never(Property::kPadding, pointer.padded);
    check_that_never(Property::kOverflow, pointer.wrapped);
    rest = rest && !pointer.wrapped;
    check_that_never(Property::kBounds, !access.is_inside());
    if (access.op->writes()) check_that_never(Property::kReserved, touches_reserved_rows(access));
  }

  Truth touches_reserved_rows(const Access& access) const {
    const std::vector<ttir::View>& views = world_.launch.views;
    Truth touches = false;
    for (const Facts& facts : world_.claim.facts) {
      ttir::View rows = views[facts.view];
      if (facts.reserved_rows == 0 || rows.shape.empty()) continue;
      rows.shape[0] = std::min(rows.shape[0], facts.reserved_rows);
      for (const ttir::ViewId view : access.views) {
        if (!may_overlap(views[view], rows)) continue;
        const Symbolic first =
            access.pointer.meant + (views[view].offset_bytes - rows.offset_bytes);
        for (int64_t byte = 0; byte < access.size_bytes; byte += rows.element.bytes()) {
          touches = touches || (access.pointer.view == view && is_inside(rows, first + byte, 1));
        }
      }
    }
    return touches;
  }

  // It belongs to a row of the batch that is not in use, so what it loads does not matter.
  static Truth is_idle(const Access& access) {
    return access.pointer.sunk || access.pointer.padded;
  }

  // Padding that is written has been refuted already. A write to a sink must meet only its like.
  static Truth conflict(const Access& a, const Access& b) {
    const auto is_excused = [](const Access& one) {
      return one.op->writes() ? one.pointer.padded : is_idle(one);
    };
    const Truth meet = touch_one_byte(a, b);
    if (meet.is(false)) return meet;
    return meet && !is_excused(a) && !is_excused(b) && !(a.pointer.sunk && b.pointer.sunk);
  }

  void check_race(const PartAccess& a, const PartAccess& b) {
    const auto check_apart = [&](const Access& other, const Truth& are_two) {
      if (are_two.is(false)) return;
      const Truth meet = are_two && conflict(a, other);
      // Values are looked at only if need be.
      const bool are_stores = a.op->code == Code::kStore && b.op->code == Code::kStore;
      if (are_stores && ask(meet, world_.questions.long_time()) == Answer::kImpossible) return;
      check({Property::kRace, meet && !store_the_same(a, other), a, &other});
    };
    check_apart(access_of(b.part->other, b.id, {"b", "b"}),
                !are_equal(a.part->one.program, b.part->other.program));
    if (&a != &b) return;
    const Access beside = access_of(a.part->one, a.id, {"a", "c"});
    check_apart(beside, !are_equal(a.lane, beside.lane));
  }

  // The executor runs a program's lanes in step, so it cannot confirm such a fault.
  void check_order(const Access& a, const PartAccess& b) {
    const Access later = access_of(b.part->one, b.id, {"c", "c"});
    Truth goal = may_overtake(a, later);
    if (!goal.is(false)) goal = goal && conflict(a, later);
    Answer answer = ask(goal, world_.questions.long_time());
    const bool are_stores = a.op->code == Code::kStore && b.op->code == Code::kStore;
    if (answer != Answer::kImpossible && are_stores && !reads_what_it_writes()) {
      goal = goal && !store_the_same(a, later);
      answer = ask(goal, world_.questions.long_time());
    }
    if (answer == Answer::kImpossible || is_ruled_out_by_ties(goal)) return;
    add({answer == Answer::kUnknown ? Obstacle::kTimeOut : Obstacle::kOrder, b.id,
         absl::StrCat("whether ", access_words(*b.op), " comes after ", access_words(*a.op), ": ",
                      answer == Answer::kUnknown
                          ? "the solver ran out of time"
                          : "other lanes of one program touch the same element, with no "
                            "tl.debug_barrier() between")});
  }

  bool is_ruled_out_by_ties(const Truth& goal) {
    const Ties ties = ties_of(world_);
    if (ties.cells.empty()) return false;
    Question question = world_.questions.pose(goal, ties.cells, ties.hold);
    return world_.questions.ask(question, true, kShortQuestion) == Answer::kImpossible &&
           can_hold(world_, ties);
  }

  // A smaller tensor is not known to be safe while another overflow is in doubt.
  void drop_doubtful_sizes() {
    for (const Doubt& doubt : verdict_.doubts) {
      if (doubt.property != Property::kOverflow) continue;
      for (Refutation& found : verdict_.refutations) {
        const auto is_doubted = [&](const Access& access) {
          return access.id == doubt.op && std::ranges::count(access.views, found.view) != 0;
        };
        if (std::ranges::any_of(accesses_, is_doubted)) found.safe.reset();
      }
    }
  }

  bool reads_what_it_writes() const {
    return std::ranges::any_of(accesses_, [&](const Access& load) {
      return !load.op->writes() && std::ranges::any_of(accesses_, [&](const Access& write) {
        return write.op->writes() && may_share_memory(load, write);
      });
    });
  }

  World world_;
  const ttir::Kernel& kernel_;
  std::deque<Programs> parts_;
  std::vector<PartAccess> accesses_;
  std::vector<OpId> followed_;
  Verdict verdict_;
};

// Calls `use` with a decision in which every load that is followed reads what the launch began
// with.
template <class Use>
auto with_decision(const Claim& claim, const Limits& limits, const Use& use) {
  for (std::set<OpId> stale;;) {
    Decision decision(claim, limits, stale);
    if (!decision.begin()) return use(decision, false);
    const size_t known = stale.size();
    stale = decision.stale_loads();
    if (stale.size() == known) return use(decision, true);
  }
}

}  // namespace

Verdict decide(const Claim& claim, const Limits& limits) {
  try {
    return with_decision(claim, limits, [](Decision& decision, bool has_begun) {
      return has_begun ? decision.finish() : decision.verdict();
    });
  } catch (const ttir::Unsupported& error) {
    return {.doubts = {{Obstacle::kUnsupported, ttir::kNone,
                        absl::StrCat("the prover cannot follow ", error.what())}}};
  } catch (const OutOfTime&) {
    return {.doubts = {out_of_time()}};
  }
}

bool may_reach(const Claim& claim, ttir::ViewId view, int64_t offset_bytes, const Limits& limits) {
  try {
    return with_decision(claim, limits, [&](Decision& decision, bool has_begun) {
      return has_begun && decision.may_reach(view, offset_bytes);
    });
  } catch (const ttir::Unsupported&) {
    return true;
  } catch (const OutOfTime&) {
    return true;
  }
}

}  // namespace kvproof::proofs::triton
