// kvproof's own manager behind the protocol for other people's, which shows a C++ adapter.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <stdexcept>
#include <utility>
#include <vector>

#include "kvproof/check_manager.h"
#include "kvproof/manager.h"

namespace kvproof::tests {

class OwnManager : public managers::ManagerAdapter {
 public:
  using Request = managers::Request;

  // The config's groups must own their blocks: full, window and ssm.
  OwnManager(Config config, const managers::Limits& limits) : config_(std::move(config)) {
    config_.max_model_len = limits.max_model_len;
    config_.max_requests = limits.max_requests;
    for (PoolConfig& pool : config_.pools) pool.num_blocks = limits.num_blocks;
    manager_ = make_manager(config_);
  }

  managers::Declaration declaration() const override {
    managers::Declaration declaration{.aborts_scheduled = true,
                                      .aborts_executing = true,
                                      .reuses = managers::Reuse::kComputedTokens,
                                      .hit_alignment = config_.partial_reuse ? 1 : 0,
                                      .draft_tokens = config_.draft_tokens,
                                      .forks = true,
                                      .salts = true,
                                      .adapters = true};
    for (const GroupConfig& group : config_.groups) {
      declaration.groups.push_back({group.name, group.kind, config_.block_tokens,
                                    group.window_tokens, group.sink_tokens, group.pool});
    }
    return declaration;
  }

  std::optional<int32_t> admit(const Request& request) override {
    const RequestId id{request.id};
    const Tokens prompt = tokens_of(request.tokens);
    const Result created = apply(Create{id, {prompt, request.scope, prompt.size() - 1}});
    if (!created.ok()) return {};
    if (apply(Resume{id}).ok()) return created.hit_tokens;
    apply(Close{id});
    return {};
  }

  bool extend(const Request& request, int32_t end) override {
    Tokens all = tokens_of(request.tokens);
    all.append(request.drafts);
    const RequestId id{request.id};
    rows_[id] = {id, all.slice(request.computed_tokens, end),
                 std::max(end - static_cast<int32_t>(request.tokens.size()), 0)};
    ends_[id] = end;
    return apply(Resize{id, end}).ok();
  }

  void commit(const Request& request) override {
    const RequestId id{request.id};
    const StepRow& row = rows_.at(id);
    apply(Step{{row}});
    const int32_t rejected = ends_.at(id) - request.computed_tokens;
    if (row.draft_tokens > 0) apply(Accept{id, row.draft_tokens - rejected});
    apply(Commit{id, request.computed_tokens});
  }

  void free(const Request& request, managers::Ending /*ending*/) override {
    apply(Close{RequestId{request.id}});
  }

  bool fork(const Request& parent, const Request& child) override {
    return apply(Fork{RequestId{parent.id}, RequestId{child.id}}).ok();
  }

  std::vector<std::vector<int32_t>> tables(const Request& request) override {
    std::vector<std::vector<int32_t>> tables(config_.groups.size());
    const CacheView view = manager_->view();
    for (const BlockUse& use : view.requests.at(RequestId{request.id}).blocks) {
      if (!use.locked) continue;
      const size_t column = use.ordinal == kBadBlockOrdinal ? use.beside : use.ordinal.value;
      std::vector<int32_t>& table = tables[use.group];
      table.resize(std::max(table.size(), column + 1), -1);
      table[column] = use.block.value;
    }
    return tables;
  }

  managers::States states(const Request& request, int32_t group, int32_t end) override {
    const std::vector<int32_t> cells = tables(request)[group];
    const int32_t drafts = rows_.at(RequestId{request.id}).draft_tokens;
    managers::States states{cells[0]};
    for (int32_t cell = 0; cell <= drafts; ++cell) states.saves[end - drafts + cell] = cells[cell];
    return states;
  }

  int64_t free_blocks(int32_t pool) override {
    const PoolView view = manager_->view().pools[pool];
    return view.free_blocks + std::ssize(view.droppable);
  }

  std::vector<managers::Copy> copies() override { return std::exchange(copies_, {}); }

 private:
  static Tokens tokens_of(const std::vector<Token>& flat) {
    Tokens tokens;
    tokens.append(flat);
    return tokens;
  }

  Result apply(const Operation& operation) {
    const Result result = manager_->apply(operation);
    if (!result.ok() && result.outcome != Outcome::kOutOfMemory) {
      throw std::logic_error(std::string(result.detail));
    }
    for (const auto [group, source, destination] : manager_->commands().copies) {
      copies_.push_back({config_.groups[group].pool, source.value, destination.value});
    }
    return result;
  }

  Config config_;
  std::unique_ptr<Subject> manager_;
  std::map<RequestId, StepRow> rows_;
  std::map<RequestId, int32_t> ends_;
  std::vector<managers::Copy> copies_;
};

}  // namespace kvproof::tests
