// The cache manager that an engine embeds. It plans and never touches a device: after each
// operation, hand `commands()` to DeviceTables and the kernels. docs/rules.md has the rules.
//
// Each operation decides whether it is refused before it changes anything, so nothing rolls back.
#pragma once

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
  std::span<const Token> tokens;
};

template <class Rules>
class BasicCacheManager {
 public:
  // The config must be valid.
  explicit BasicCacheManager(const Config& config);

  Result probe(std::span<const Token> prompt, const Scope& scope, int32_t limit);
  Result create(RequestId id, std::span<const Token> prompt, const Scope& scope, int32_t limit,
                int32_t priority = kDefaultPriority);
  Result resume(RequestId id);
  Result suspend(RequestId id);
  Result resize(RequestId id, int32_t capacity_tokens);
  Result schedule(std::span<const ScheduledRow> rows);
  Result settle();
  // Both of the above, as one operation.
  Result step(std::span<const ScheduledRow> rows);
  Result commit(RequestId id, int32_t length_tokens, bool final = false);
  Result stop_committing(RequestId id);
  Result close(RequestId id);

  // Those of the last operation.
  const Commands& commands() const { return commands_; }
  CacheView view() const { return describe(state_); }

 private:
  using Role = Retention::Role;
  struct Place {
    int32_t ordinal;
    int32_t group;
  };

  template <class Body>
  Result operate(Body body);
  template <class Body>
  Result operate_on(RequestId id, Body body);
  Request* find(RequestId id);

  Result match(std::span<const Token> prompt, const Scope& scope, int32_t limit,
               BlockStore::Match& found) const;
  Request& open_row(RequestId id);
  Result plan_batch(std::span<const ScheduledRow> rows);
  void settle_batch();
  void publish_block(Request& request, int32_t ordinal);
  void take_snapshots(Request& request);
  void stop(Request& request, Stop how);
  void close_cursor(Request& request);

  Claim& claim(Request& request, Place place);
  int32_t ordinal_count(const Request& request) const;
  BlockId exchange_cell(Request& request, Place place, BlockId block);
  void lock(Request& request, Place place, BlockId block);
  void unlock(Request& request, Place place, BlockId block);
  void update_tables(const Request& request, Place place, BlockId block);
  void unlock_all(Request& request);
  void release_from(Request& request, int32_t first_ordinal);
  void collect_stale(const Request& request, int32_t first, int32_t end, int32_t since_tokens);
  void release_collected(Request& request);
  void release(Request& request, Place place);
  void need(Role role, int64_t blocks_per_group);

  ManagerState state_;
  BlockStore& store_ = state_.store;
  int32_t block_tokens_;
  int32_t groups_;
  Commands commands_;
  std::vector<BatchRow> unsettled_rows_;
  bool has_unsettled_step_ = false;
  std::string_view failed_check_;
  // Scratch, kept so that a step allocates nothing.
  std::vector<int64_t> needed_;
  std::vector<Place> collected_;
};

extern template class BasicCacheManager<SoundRules>;
using CacheManager = BasicCacheManager<SoundRules>;

}  // namespace kvproof::impl
