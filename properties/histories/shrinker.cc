#include "properties/histories/shrinker.h"

#include <algorithm>
#include <utility>

#include "properties/histories/request_rewrites.h"
#include "properties/histories/simplifications.h"
#include "properties/search/halving.h"

namespace kvproof::properties {
namespace {

class Shrinker {
 public:
  Shrinker(History history, const FailsAfter& fails_after, const std::function<bool()>& has_time)
      : best_(std::move(history)), fails_after_(fails_after), has_time_(has_time) {}

  History run() {
    accept(best_, true);
    for (History before; before != best_ && has_time_();) {
      before = best_;
      drop_requests();
      drop_stretches();
      simplify_config();
      simplify_operations();
      // Dropping an operation often works only if something else gives way with it.
      if (before == best_) drop_with_another_change();
    }
    return best_;
  }

 private:
  bool accept(History candidate, bool even_if_same = false) {
    if (!even_if_same && (candidate == best_ || !has_time_())) return false;
    if (!validate(candidate.config).ok()) return false;
    const std::optional<int64_t> operations = fails_after_(candidate);
    if (!operations) return false;
    candidate.operations.resize(*operations);
    best_ = std::move(candidate);
    return true;
  }

  bool accept_one_of(std::vector<History> candidates) {
    return std::ranges::any_of(candidates, [&](History& one) { return accept(std::move(one)); });
  }

  size_t size() const { return best_.operations.size(); }

  // Whole requests go before single operations, which are rarely of use without the others.
  void drop_requests() {
    accept(with_requests_renumbered(best_));
    std::vector<RequestId> ids = requests_in(best_);
    const auto drop = [&](size_t first, size_t count) {
      if (!accept(without_requests(best_, std::span(ids).subspan(first, count)))) return false;
      ids = requests_in(best_);
      return true;
    };
    drop_by_halving([&] { return ids.size(); }, drop, has_time_);
    while (accept_one_of(with_takeovers(best_))) {
    }
  }

  void drop_stretches() {
    // Operations that undo each other go only together, wherever they start.
    for (size_t count = size() / 2; count > 0; count = count > 6 ? count / 2 : count - 1) {
      const size_t stride = count > 6 ? count : 1;
      for (size_t first = 0; first + count <= size() && has_time_();) {
        if (!accept(without(best_, first, count))) first += stride;
      }
    }
  }

  void simplify_config() {
    while (accept_one_of(with_simpler_config(best_))) {
    }
  }

  void simplify_operations() {
    for (size_t at = 0; at < best_.operations.size() && has_time_();) {
      if (!accept_one_of(with_simpler_operation(best_, at))) ++at;
    }
  }

  void drop_with_another_change() {
    const size_t operations = size();
    for (const RequestId id : requests_in(best_)) {
      if (!has_time_()) return;
      if (accept_one_of(with_smaller_pool(without_requests(best_, std::span(&id, 1))))) return;
    }
    if (operations > kMostForPairs) return;
    std::vector<History> shorter = with_takeovers(best_);
    for (size_t count = 6; count > 0; --count) {
      for (size_t first = 0; first + count < operations; ++first)
        shorter.push_back(without(best_, first, count));
    }
    for (const History& history : shorter) {
      if (accept_one_of(with_smaller_pool(history))) return;
    }
    for (size_t first = 0; first < operations; ++first) {
      for (size_t second = first; second + 1 < operations; ++second) {
        if (accept(without(without(best_, first, 1), second, 1))) return;
      }
    }
  }

  static constexpr size_t kMostForPairs = 60;

  History best_;
  const FailsAfter& fails_after_;
  const std::function<bool()>& has_time_;
};

}  // namespace

History shrink(History history, const FailsAfter& fails_after,
               const std::function<bool()>& has_time) {
  return Shrinker(std::move(history), fails_after, has_time).run();
}

}  // namespace kvproof::properties
