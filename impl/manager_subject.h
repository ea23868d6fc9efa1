// Presents a cache manager as a Subject, so that it can be checked.
#pragma once

#include <variant>
#include <vector>

#include "impl/cache_manager.h"
#include "kvproof/subject.h"

namespace kvproof::impl {

template <class Rules>
class ManagerSubject final : public Subject {
 public:
  explicit ManagerSubject(const Config& config) : manager_(config) {}

  Result apply(const Operation& operation) override {
    return std::visit([this](const auto& known) { return this->run(known); }, operation);
  }
  const Commands& commands() const override { return manager_.commands(); }
  CacheView view() const override { return manager_.view(); }

 private:
  Result run(const Create& op) {
    const Probe& match = op.match;
    return manager_.create(op.request, match.prompt.flatten(), match.scope, match.limit,
                           op.priority);
  }
  Result run(const Probe& op) { return manager_.probe(op.prompt.flatten(), op.scope, op.limit); }
  Result run(const Resume& op) { return manager_.resume(op.request); }
  Result run(const Suspend& op) { return manager_.suspend(op.request); }
  Result run(const Resize& op) { return manager_.resize(op.request, op.capacity_tokens); }
  Result run(const Settle& /*op*/) { return manager_.settle(); }
  Result run(const Commit& op) { return manager_.commit(op.request, op.length_tokens, op.final); }
  Result run(const StopCommitting& op) { return manager_.stop_committing(op.request); }
  Result run(const Close& op) { return manager_.close(op.request); }
  Result run(const Step& op) {
    std::vector<std::vector<Token>> tokens;
    std::vector<ScheduledRow> rows;
    tokens.reserve(op.rows.size());
    rows.reserve(op.rows.size());
    for (const StepRow& row : op.rows) {
      rows.push_back({row.request, tokens.emplace_back(row.tokens.flatten())});
    }
    return op.settles ? manager_.step(rows) : manager_.schedule(rows);
  }

  BasicCacheManager<Rules> manager_;
};

}  // namespace kvproof::impl
