#include "properties/shrinker.h"

#include <algorithm>
#include <utility>

#include "properties/request_rewrites.h"
#include "properties/simplifications.h"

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

  static History without(History history, size_t first, size_t count) {
    const auto begin = history.operations.begin() + static_cast<std::ptrdiff_t>(first);
    history.operations.erase(begin, begin + static_cast<std::ptrdiff_t>(count));
    return history;
  }

  void drop_requests() {
    accept(with_requests_renumbered(best_));
    for (size_t next = 0; has_time_();) {
      std::vector<History> fewer = with_one_request_fewer(best_);
      while (next < fewer.size() && !accept(std::move(fewer[next]))) ++next;
      if (next >= fewer.size()) return;
    }
  }

  void drop_stretches() {
    const size_t size = best_.operations.size();
    for (size_t count = size / 2; count > 0; count = count > 6 ? count / 2 : count - 1) {
      const size_t stride = count > 6 ? count : 1;
      for (size_t first = 0; first + count <= best_.operations.size() && has_time_();) {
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
    std::vector<History> shorter = with_one_request_fewer(best_);
    const size_t size = best_.operations.size();
    for (size_t count = 6; count > 0; --count) {
      for (size_t first = 0; first + count < size && has_time_(); ++first) {
        if (size <= kMostForPairs) shorter.push_back(without(best_, first, count));
      }
    }
    for (const History& history : shorter) {
      if (accept_one_of(with_smaller_pool(history))) return;
    }
    for (size_t first = 0; first < size && size <= kMostForPairs; ++first) {
      for (size_t second = first; second + 1 < size; ++second) {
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
