#include "properties/faults/lies.h"

#include <algorithm>
#include <utility>

#include "kvproof/manager.h"

namespace kvproof::properties {
namespace {

class Liar final : public Subject {
 public:
  Liar(const Config& config, std::function<void(Answer&)> lie)
      : honest_(make_manager(config)),
        lie_(std::move(lie)),
        answer_{.config = config, .view = honest_->view()} {}

  Result apply(const Operation& operation) override {
    answer_.operation = operation;
    answer_.result = honest_->apply(operation);
    answer_.commands = honest_->commands();
    answer_.view = honest_->view();
    lie_(answer_);
    return answer_.result;
  }
  const Commands& commands() const override { return answer_.commands; }
  CacheView view() const override { return answer_.view; }

 private:
  std::unique_ptr<Subject> honest_;
  std::function<void(Answer&)> lie_;
  Answer answer_;
};

}  // namespace

void Answer::each_request(const std::function<void(RequestView&)>& change) {
  for (auto& [id, request] : view.requests) change(request);
}

void Answer::each_use(const std::function<void(BlockUse&)>& change) {
  each_request([&](RequestView& request) { std::ranges::for_each(request.blocks, change); });
}

Implementation lying(const std::function<void(Answer&)>& lie) {
  Implementation implementation = shipped_implementation();
  implementation.make_manager = [lie](const Config& config) {
    return std::make_unique<Liar>(config, lie);
  };
  return implementation;
}

}  // namespace kvproof::properties
