#include "properties/search/shrinking.h"

#include <algorithm>

namespace kvproof::search {
namespace {

class Shrinking {
 public:
  Shrinking(FailingCase first, Job& job, const Plan& plan, const std::function<bool()>& is_stopping)
      : first_(std::move(first)), job_(job), plan_(plan), is_stopping_(is_stopping) {}

  FailingCase finish(Seconds time) {
    const Clock::time_point start = Clock::now();
    const auto has_time = [&] { return Clock::now() - start < time; };
    if (!plan_.keeps_going) try_plainer();
    // Every step of a hang's shrinking waits, so those wait less, and only the result in full.
    const Seconds patience =
        first_.failure.trouble == kHang
            ? std::min(plan_.timeout, std::max(plan_.timeout / 50, Seconds(0.2)))
            : plan_.timeout;
    FailingCase best = first_;
    const auto fails_after = [&](const std::string& text, Seconds timeout) {
      std::optional<Failure> again = failure_of(text, timeout);
      if (!again || !is_alike(*again)) return std::optional<int64_t>();
      best.failure = std::move(*again);
      return std::optional(best.failure.operations);
    };
    if (!fails_after(first_.text, patience)) {
      first_.provenance.is_flaky = can_run();
      if (job_.is_lost()) first_.provenance.shrinking = "not shrunk, as the device was lost";
      return first_;
    }
    best.text = domain().shrunk_text(
        first_.text, [&](const std::string& text) { return fails_after(text, patience); },
        [&] { return can_run() && has_time(); });
    if (best.text == first_.text) return first_;
    const char* limit = job_.is_lost() ? ", until the device was lost"
                        : has_time()   ? ""
                                       : ", until time ran out";
    if (patience < plan_.timeout && !fails_after(best.text, plan_.timeout) && can_run())
      return first_;
    const std::string size = domain().size_of_text(first_.text, first_.failure);
    best.provenance.unshrunk_operations = first_.failure.operations;
    if (size != domain().size_of_text(best.text, best.failure))
      best.provenance.shrinking = "shrunk from " + size + limit;
    return best;
  }

 private:
  AnyDomain& domain() const { return job_.domain(); }
  bool can_run() const { return !is_stopping_() && !job_.is_lost(); }

  bool is_alike(const Failure& other) const {
    return plan_.keeps_going ? other.name() == first_.failure.name()
                             : other.cause() == first_.failure.cause();
  }

  // None if the search is stopping: the signal may have reached the subject too.
  std::optional<Failure> failure_of(const std::string& text, Seconds timeout) {
    try {
      if (!can_run()) return {};
      Verdict verdict = job_.run({plan_.seed, first_.index, text}, timeout);
      if (!is_stopping_()) return std::move(verdict.failure);
    } catch (...) {
      if (!is_stopping_()) throw;
    }
    return {};
  }

  void try_plainer() {
    const std::optional<std::string> plain = domain().plainer_text(first_.text);
    std::optional<Failure> failure = plain ? failure_of(*plain, plan_.timeout) : std::nullopt;
    if (!failure || plan_.known.contains(*failure)) return;
    first_.text = domain().text_up_to(*plain, *failure);
    first_.failure = std::move(*failure);
  }

  FailingCase first_;
  Job& job_;
  const Plan& plan_;
  const std::function<bool()>& is_stopping_;
};

}  // namespace

FailingCase shrunk(FailingCase first, Job& job, const Plan& plan, Seconds time,
                   const std::function<bool()>& is_stopping) {
  if (time <= Seconds::zero()) return first;
  return Shrinking(std::move(first), job, plan, is_stopping).finish(time);
}

}  // namespace kvproof::search
