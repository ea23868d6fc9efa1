// Presents a cache manager as a Subject, so that it can be checked.
#pragma once

#include <variant>
#include <vector>

#include "impl/cache_manager.h"
#include "kvproof/subject.h"

namespace kvproof::impl {

// A subject that can be checked without a walk over its whole tree after every operation.
class LargeSubject : public Subject {
 public:
  // The two parts of `view`. Each replaces its part of `seen`.
  virtual void view_requests(CacheView& seen) const = 0;
  virtual void view_blocks(CacheView& seen) const = 0;
  // Whether later operations end with the recount that `deep_checks` asks for.
  virtual void set_recounting(bool recounts) = 0;
};

template <class Rules>
class ManagerSubject : public LargeSubject, protected BasicCacheManager<Rules> {
 public:
  using Manager = BasicCacheManager<Rules>;

  explicit ManagerSubject(const Config& config) : Manager(config) {}

  Result apply(const Operation& operation) override {
    return std::visit([this](const auto& known) { return this->run(known); }, operation);
  }
  const Commands& commands() const override { return Manager::commands(); }
  CacheView view() const final {
    CacheView seen;
    view_requests(seen);
    view_blocks(seen);
    return seen;
  }
  void view_requests(CacheView& seen) const override { describe_requests(Manager::state(), seen); }
  void view_blocks(CacheView& seen) const final { describe_blocks(Manager::state(), seen); }
  void set_recounting(bool recounts) final { Manager::state().config.deep_checks = recounts; }

 private:
  Result run(const Create& op) {
    const auto& [prompt, scope, limit] = op.match;
    return Manager::create(op.request, {prompt.flatten(), prompt.items()}, scope, limit,
                           op.priority);
  }
  Result run(const Probe& op) {
    return Manager::probe({op.prompt.flatten(), op.prompt.items()}, op.scope, op.limit);
  }
  Result run(const Resume& op) { return Manager::resume(op.request); }
  Result run(const Prefetch& op) { return Manager::prefetch(op.request); }
  Result run(const Suspend& op) { return Manager::suspend(op.request); }
  Result run(const Resize& op) { return Manager::resize(op.request, op.capacity_tokens); }
  Result run(const Fork& op) { return Manager::fork(op.request, op.child); }
  Result run(const Settle& /*op*/) { return Manager::settle(); }
  Result run(const Accept& op) { return Manager::accept(op.request, op.draft_tokens); }
  Result run(const Commit& op) { return Manager::commit(op.request, op.length_tokens, op.final); }
  Result run(const StopCommitting& op) { return Manager::stop_committing(op.request); }
  Result run(const Close& op) { return Manager::close(op.request); }
  Result run(const FailAllocation& op) { return Manager::fail_allocation(op.after); }
  Result run(const Step& op) {
    rows_.resize(op.rows.size());
    flat_.clear();
    auto row = rows_.begin();
    for (const auto& [request, tokens, drafts] : op.rows) {
      row->request = request;
      row->draft_tokens = drafts;
      row->tokens.items = tokens.items();
      // A lone token can be read where it is.
      row++->tokens.tokens =
          tokens.size() == 1 ? std::span(&tokens.runs()[0].first, 1) : flattened(tokens, op);
    }
    return op.settles ? Manager::step(rows_) : Manager::schedule(rows_);
  }

  std::span<const Token> flattened(const Tokens& tokens, const Step& step) {
    if (flat_.empty()) {
      // Reserve for all rows now, because earlier rows point into this memory.
      size_t count = 0;
      for (const StepRow& row : step.rows) count += row.tokens.size();
      flat_.reserve(count);
    }
    const size_t known = flat_.size();
    for (const TokenRun run : tokens.runs()) {
      for (int32_t at = 0; at < run.count; ++at) flat_.push_back(run.first + at);
    }
    return std::span(flat_).subspan(known);
  }

  // Kept so that a step allocates nothing.
  std::vector<Token> flat_;
  std::vector<ScheduledRow> rows_;
};

}  // namespace kvproof::impl
