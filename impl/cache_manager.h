// The cache manager that an engine embeds. It plans and never touches a device: after each
// operation, hand `commands()` to an Executor. docs/rules.md has the rules.
//
// Each operation decides whether it is refused before it changes anything, so nothing rolls back.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "impl/manager_state.h"
#include "impl/rules.h"
#include "kvproof/commands.h"
#include "kvproof/operation.h"

namespace kvproof::impl {

// A StepRow whose tokens the caller keeps.
struct ScheduledRow {
  std::optional<RequestId> request;
  TokenSpan tokens;
  int32_t draft_tokens = 0;
};

template <class Rules>
class BasicCacheManager {
 public:
  // The config must be valid.
  explicit BasicCacheManager(const Config& config);

  Result probe(TokenSpan prompt, const Scope& scope, int32_t limit);
  Result create(RequestId id, TokenSpan prompt, const Scope& scope, int32_t limit,
                int32_t priority = kDefaultPriority);
  Result resume(RequestId id);
  Result prefetch(RequestId id);
  Result suspend(RequestId id);
  Result resize(RequestId id, int32_t capacity_tokens);
  Result fork(RequestId id, RequestId child_id);
  Result close(RequestId id);

  Result schedule(std::span<const ScheduledRow> rows);
  Result settle();
  // Both of the above, as one operation.
  Result step(std::span<const ScheduledRow> rows);
  Result accept(RequestId id, int32_t draft_tokens);

  Result commit(RequestId id, int32_t length_tokens, bool final = false);
  Result stop_committing(RequestId id);

  Result fail_allocation(int32_t after);

  // Those of the last operation.
  const Commands& commands() const { return state_.commands; }
  CacheView view() const { return describe(state_); }

 protected:
  ManagerState& state() { return state_; }
  const ManagerState& state() const { return state_; }

 private:
  using Role = Retention::Role;
  struct Place {
    int32_t ordinal;
    int32_t group;
    int32_t draft = 0;
  };

  // cache_manager_inl.h
  template <class Body>
  Result operate(Body body);
  template <class Body>
  Result operate_on(RequestId id, Body body);
  template <class Body>
  Result operate_on_active(RequestId id, Body body);
  Request* find(RequestId id);
  void need(Role role, int64_t blocks_per_group);

  // requests_inl.h
  Result match(TokenSpan prompt, const Scope& scope, int32_t limit, BlockStore::Match& found);
  Request& open_row(RequestId id);
  void hold_hit(Request& request, std::span<const Token> tail);
  void need_private_blocks(int32_t history_tokens);
  Result bring_to_device(Request& request);
  void add_private_blocks(Request& request, const Request* parent);
  void leave(Request& request, Leave how);
  void let_go_of_all(Request& request, bool closes);

  // steps_inl.h
  Result check_row(const Request* request, const ScheduledRow& row) const;
  Result plan_batch(std::span<const ScheduledRow> rows, size_t most_unsettled);
  void settle_batch();
  void release_retired(Request& request);
  void advance(Request& request, int32_t tokens);
  void leave_stale_blocks(Request& request, int32_t tokens);

  // commits_inl.h
  void publish_block(Request& request, int32_t ordinal);
  void replace_hosted(Request& request, Place place, Handle hosted);
  void take_snapshots(Request& request);
  void stop(Request& request, Stop how);
  void close_cursor(Request& request);

  // page_index_inl.h
  struct Row;
  Claim& claim(Request& request, Place place);
  int32_t ordinal_count(const Request& request) const;
  template <bool kLocks>
  void exchange_cell(Request& request, Place place, Handle block);
  void unlock(Request& request, Place place, Handle block);
  void relock(Request& request, Place place, Handle from, Handle to);
  void update_tables(const Request& request, Place place, BlockId block);
  template <bool kLocks>
  void exchange_cells(Request& request, int32_t group, int32_t first, int32_t end);
  void activate(Request& request);
  void set_pins(Request& request, bool pins);
  void release_from(Request& request, int32_t first_ordinal);
  void collect_stale(const Request& request, int32_t first, int32_t end, int32_t since_tokens);
  void release_collected(Request& request);
  void release(Request& request, Place place);

  ManagerState state_;
  BlockStore& store_ = state_.store;
  int32_t block_tokens_;
  int32_t groups_;
  bool has_host_tier_ = state_.config.has_host_tier();
  // A circular buffer, whose vectors keep their memory.
  std::array<std::vector<BatchRow>, kMaxUnsettledSteps> unsettled_steps_;
  size_t oldest_step_ = 0;
  size_t unsettled_count_ = 0;
  std::string_view failed_check_;
  // Scratch, kept so that a step allocates nothing.
  std::vector<int64_t> needed_;  // By pool; zero when an operation starts.
  std::vector<Place> collected_;
  std::vector<Handle> snapshots_;  // By group.
  std::vector<Token> coded_prompt_;
};

extern template class BasicCacheManager<SoundRules>;
using CacheManager = BasicCacheManager<SoundRules>;

}  // namespace kvproof::impl
