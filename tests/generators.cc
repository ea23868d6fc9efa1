#include "tests/generators.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "properties/histories/kernel_inputs/fields.h"
#include "properties/histories/presets.h"

namespace kvproof::tests::gen {
namespace {

using properties::KernelId;
using properties::KernelInput;
using rc::Gen;
using rc::gen::exec;

constexpr int32_t kLargest = std::numeric_limits<int32_t>::max();

// The draws below are for use inside `exec`. Each shrinks towards its first choice.

template <class T>
T one_of(const std::vector<T>& choices) {
  return choices[*number(0, static_cast<int32_t>(choices.size()) - 1)];
}

template <class T>
T one_of(std::initializer_list<T> choices) {
  return one_of(std::vector<T>(choices));
}

bool flag() { return one_of({false, true}); }

// Mostly from `first` to before `end`, and else just outside or far outside.
int32_t around(int32_t first, int32_t end) {
  return *number(0, 7) < 7 ? *number(first, end - 1)
                           : one_of({end, first - 1, kLargest, -kLargest});
}

int32_t divisor_of(int32_t whole) {
  std::vector<int32_t> divisors;
  for (int32_t divisor = 1; divisor <= whole; ++divisor) {
    if (whole % divisor == 0) divisors.push_back(divisor);
  }
  return one_of(divisors);
}

// Each item is a value of its own, which RapidCheck can drop or shrink while the others stay.
template <class Draw>
auto list_of(int32_t most, Draw draw) {
  using Item = std::invoke_result_t<Draw>;
  return *rc::gen::resize(most, rc::gen::container<std::vector<Item>>(exec(std::move(draw))));
}

int32_t any_number() { return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<int32_t>()); }
uint64_t any_bits() { return *rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint64_t>()); }
int64_t any_id() { return static_cast<int64_t>(any_bits() >> 1U); }

template <class T>
std::optional<T> maybe(T (*draw)()) {
  return flag() ? std::optional(draw()) : std::nullopt;
}

Scope any_scope() { return {maybe(any_bits), maybe(any_bits)}; }

GroupConfig& add_group(Config& config, GroupKind kind, std::optional<int32_t> rides_on = {}) {
  const int32_t pool = rides_on ? config.groups[*rides_on].pool : *number(0, config.pool_count());
  if (pool == config.pool_count()) config.pools.emplace_back();
  const auto tensor = std::ranges::count(config.groups, pool, &GroupConfig::pool);
  return config.groups.emplace_back(
      GroupConfig{.name = one_of({"g", "a \"b\" \\ \n é"}) + std::to_string(config.groups.size()),
                  .kind = kind,
                  .layers = *number(1, 2),
                  .pool = pool,
                  .tensor = static_cast<int32_t>(tensor),
                  .rides_on = rides_on});
}

void add_attention(Config& config, GroupKind kind) {
  GroupConfig& group = add_group(config, kind);
  group.page_tokens = divisor_of(config.rank_tokens());
  if (flag()) {
    group.kv_heads = *number(1, 3);
    group.head_bytes = 4 * *number(1, 9);
    group.heads_first = flag();
  } else {
    group.latent_bytes = 4 * *number(1, 12);
    group.rope_bytes = 4 * *number(0, 4);
  }
  if (kind != GroupKind::kWindow) return;
  group.window_tokens = *number(2, 20);
  group.sink_tokens = *number(0, 3);
}

void add_pooled(Config& config) {
  const bool rides = !config.groups.empty() && config.groups[0].kind == GroupKind::kFull && flag();
  GroupConfig& group =
      add_group(config, GroupKind::kPooled, rides ? std::optional(0) : std::nullopt);
  const int32_t tile = config.rank_tokens() % 16 == 0 && flag() ? 16 : 1;
  group.page_layout = tile == 1 ? PageLayout::kLinear : PageLayout::kTiled;
  group.fp8_format = one_of({Fp8Format::kE4m3fn, Fp8Format::kE4m3fnuz});
  group.entry_tokens = divisor_of(
      std::gcd(config.rank_tokens() / tile, config.ranks > 1 ? config.interleave_tokens : 0));
  const int32_t least_page = group.entry_tokens * tile;
  group.page_tokens = least_page * divisor_of(config.rank_tokens() / least_page);
  if (group.entry_tokens == 1) return;
  group.ring = config.group_count();
  const int32_t ring_tokens = group.entry_tokens + config.draft_tokens - 1 + *number(0, 3);
  add_group(config, GroupKind::kRing).ring_tokens = ring_tokens;
}

void place_pools(Config& config) {
  properties::set_dense_strides(config);
  for (int32_t index = 0; index < config.pool_count(); ++index) {
    PoolConfig& pool = config.pools[index];
    const int32_t blocks = *number(1, 12);
    pool.first_block = one_of({0, 1, 1 << 20, kLargest / config.rank_tokens() - blocks - 2});
    pool.num_blocks = pool.first_block + blocks;
    pool.host_blocks = *number(0, 2);
    for (int32_t tensor = 0; tensor < std::ssize(pool.stride_bytes); ++tensor) {
      pool.stride_bytes[tensor] +=
          properties::stride_step_bytes(config, index, tensor) * *number(0, 2);
    }
  }
}

// Adds each item that goes with those before it.
template <class Item>
void add_flawless(KernelInput& input, std::vector<Item> KernelInput::* list,
                  const std::vector<Item>& items) {
  for (const Item& item : items) {
    (input.*list).push_back(item);
    if (flaw_of(input)) (input.*list).pop_back();
  }
}

// A `within` that strays makes cells that no table has.
auto cell_drawer(const KernelInput& input, int32_t (*within)(int32_t first, int32_t end)) {
  const bool has_one_group = !traits_of(input.kernel).kinds.empty();
  const int32_t groups =
      has_one_group ? input.shape().ring.value_or(0) + 1 : input.config.group_count();
  return [config = input.config, groups, within] {
    const int32_t group = within(0, groups);
    const GroupConfig& shape = config.groups[std::clamp(group, 0, groups - 1)];
    const PoolConfig& pool = config.pools[shape.pool];
    return KernelInput::Cell{group, within(0, config.max_requests),
                             Ordinal{within(0, properties::ordinals_of(config, shape))},
                             BlockId{within(pool.first_block, pool.num_blocks)}};
  };
}

void draw_tables(KernelInput& input) {
  const properties::KernelTraits& kernel = traits_of(input.kernel);
  input.config = *config(kernel.kinds.empty() ? std::nullopt : std::optional(one_of(kernel.kinds)),
                         kernel.has_ranks);
  input.rank = *number(0, input.config.ranks - 1);
  input.data_seed = any_bits();
  input.stale_sides = list_of(input.config.group_count(), [] { return one_of({0, 1, -1}); });
  const auto within = [](int32_t first, int32_t end) { return *number(first, end - 1); };
  add_flawless(input, &KernelInput::cells, list_of(24, cell_drawer(input, within)));
}

void draw_batch(KernelInput& input) {
  add_flawless(input, &KernelInput::batch, list_of(6, [config = input.config] {
                 const int32_t table_row = *number(0, config.max_requests);
                 const int32_t count = *number(0, config.max_model_len + 1);
                 if (table_row == config.max_requests) return BatchRow{.token_count = count};
                 return BatchRow{table_row, Position{*number(0, config.max_model_len)}, count,
                                 *number(0, config.draft_tokens + 1)};
               }));
}

void draw_writes(KernelInput& input) {
  add_flawless(input, &KernelInput::stray_slots,
               list_of(2, [past = properties::foreign_slot(input.config, 0).value] {
                 return KernelInput::StraySlot{*number(0, 9),
                                               Slot{past + one_of<int64_t>({0, 1, kLargest})}};
               }));
  if (input.kernel != KernelId::kWriteKvFp8) return;
  input.fp8_format = one_of({Fp8Format::kE4m3fn, Fp8Format::kE4m3fnuz});
  for (std::vector<float>* scales : {&input.first_scales, &input.second_scales}) {
    scales->resize(one_of<int64_t>({0, 1, properties::parts_of(input.shape())[0].heads}));
    for (float& scale : *scales) scale = one_of({1.0F, 0.25F, 0.3F, 7.0F});
  }
}

void draw_copies(KernelInput& input) {
  add_flawless(input, &KernelInput::copies, list_of(8, [pool = input.config.pools[0]] {
                 const BlockId destination{around(pool.first_block, pool.num_blocks)};
                 const BlockId source{around(pool.first_block, pool.num_blocks)};
                 return KernelInput::Copy{one_of({source, source, kNoBlock}), destination};
               }));
}

void draw_queries(KernelInput& input) {
  input.entry_tokens = *number(1, 5);
  input.width = *number(1, 40);
  input.spare = *number(0, 40);
  input.queries = list_of(4, [width = input.width] {
    return KernelInput::Query{
        Position{*number(-1, one_of({8, 200, kMaxModelLen - 1}))},
        list_of(width, [] { return Entry{*number(-1, one_of({2, 50, kLargest - 1}))}; })};
  });
}

void draw_selections(KernelInput& input) {
  input.width = *number(1, 70);
  input.stride_padding = *number(0, 2);
  input.compacts = flag();
  input.selections = list_of(4, [width = input.width, config = input.config] {
    const auto token = [last = config.max_model_len + 1] { return Position{*number(-1, last)}; };
    return KernelInput::Selection{*number(kPaddingRow, config.max_requests), list_of(width, token)};
  });
}

Tokens any_tokens() { return tokens_of(*plain_tokens()); }

Probe any_probe() { return {any_tokens(), any_scope(), flag() ? any_number() : kMaxModelLen}; }

StepRow any_row() {
  if (flag()) return {{}, Tokens(TokenRun{0, *number(0, 9)})};
  return {RequestId{any_id()}, any_tokens(), flag() ? any_number() : 0};
}

Operation any_operation() {
  const RequestId id{any_id()};
  using Draw = std::function<Operation()>;
  const std::vector<Draw> kinds = {
      [] { return Settle{}; },
      [&] { return Resume{id}; },
      [&] { return Suspend{id}; },
      [&] { return StopCommitting{id}; },
      [&] { return Close{id}; },
      [&] { return Prefetch{id}; },
      [&] { return Fork{id, RequestId{any_id()}}; },
      [&] { return Resize{id, any_number()}; },
      [&] { return Accept{id, any_number()}; },
      [&] { return Commit{id, any_number(), flag()}; },
      [] { return FailAllocation{any_number()}; },
      any_probe,
      [&] { return Create{id, any_probe(), flag() ? any_number() : kDefaultPriority}; },
      [] { return Step{list_of(3, any_row), !flag()}; }};
  static_assert(std::variant_size_v<Operation> == 14, "a new operation needs a line above");
  return one_of(kinds)();
}

Tokens some_tokens() {
  PlainTokens plain = *plain_tokens(false);
  if (plain.empty()) plain.emplace_back();
  return tokens_of(plain);
}

managers::Step any_wished_step() {
  const auto row = [] {
    return managers::Step::Row{any_id(), flag() ? *number(1, kMaxModelLen) : kMaxModelLen};
  };
  managers::Step step{list_of(3, row), *number(0, 3)};
  step.right_drafts = *number(0, step.drafts);
  step.preempts = !flag();
  step.abort_scheduled = maybe(any_id);
  step.abort_executing = maybe(any_id);
  step.store_steps = *number(0, managers::kMostTransferSteps);
  step.load_steps = *number(0, managers::kMostTransferSteps);
  step.failing = *number(0, 3);
  return step;
}

managers::Operation any_wish() {
  using Draw = std::function<managers::Operation()>;
  const std::vector<Draw> kinds = {
      [] { return managers::Abort{any_id()}; },
      [] { return managers::Preempt{any_id()}; },
      any_wished_step,
      [] { return managers::Fork{any_id(), any_id(), some_tokens()}; },
      [] { return managers::Rewind{any_id(), *number(1, 2), some_tokens(), some_tokens()}; },
      [] { return managers::Finish{}; },
      [] {
        managers::Arrive arrive{any_id(), some_tokens(), some_tokens(), any_scope(), *number(0, 3)};
        arrive.remote_tokens = *number(0, arrive.prompt.size());
        if (flag()) arrive.images = {{0, arrive.prompt.size(), static_cast<uint64_t>(any_id())}};
        return arrive;
      }};
  static_assert(std::variant_size_v<managers::Operation> == 7, "a new one needs a line above");
  return one_of(kinds)();
}

}  // namespace

Gen<int32_t> number(int32_t least, int32_t most) {
  return rc::gen::resize(rc::kNominalSize, rc::gen::cast<int32_t>(rc::gen::inRange<int64_t>(
                                               least, int64_t{most} + 1)));
}

Gen<PlainTokens> plain_tokens(bool with_items) {
  const auto run = [with_items] {
    PlainTokens tokens(*number(1, 6));
    int64_t next = *number(0, 5);
    if (*number(0, 5) == 5) next = int64_t{kLargest} + 1 - std::ssize(tokens);
    for (PlainToken& one : tokens) one.token = static_cast<Token>(next++);
    if (with_items && *number(0, 2) == 2) {
      tokens.back().digest.emplace()[one_of({0, 31})] = one_of({0, 1, 255});
    }
    return tokens;
  };
  return exec([run] {
    PlainTokens all;
    for (const PlainTokens& tokens : list_of(5, run))
      all.insert(all.end(), tokens.begin(), tokens.end());
    return all;
  });
}

Tokens tokens_of(const PlainTokens& plain) {
  Tokens tokens;
  for (const auto& [token, digest] : plain) {
    digest ? tokens.append(token, *digest) : tokens.append(TokenRun{token, 1});
  }
  return tokens;
}

Gen<Config> config(std::optional<GroupKind> first_kind, bool with_ranks) {
  return exec([=] {
    const int32_t more_groups = *number(0, 2);
    Config drawn{.block_tokens = one_of({1, 2, 3, 4, 6, 16, 32}),
                 .max_requests = *number(1, 3),
                 .draft_tokens = *number(0, 2),
                 .deep_checks = flag(),
                 .partial_reuse = flag(),
                 .kv_events = flag(),
                 .ranks = *number(1, with_ranks ? 3 : 1)};
    drawn.interleave_tokens = divisor_of(drawn.block_tokens);
    drawn.block_tokens *= drawn.ranks;
    drawn.max_model_len = *number(1, 4 * drawn.block_tokens);
    for (int32_t count = 0; count <= more_groups; ++count) {
      using enum GroupKind;
      const GroupKind kind =
          count == 0 && first_kind ? *first_kind : one_of({kFull, kWindow, kSsm, kPooled});
      if (kind == kPooled) {
        add_pooled(drawn);
      } else if (kind == kSsm) {
        add_group(drawn, kind).state_bytes = 4 * *number(1, one_of({20, 2500}));
      } else {
        add_attention(drawn, kind);
      }
    }
    place_pools(drawn);
    return drawn;
  });
}

Gen<KernelInput> kernel_input(KernelId kernel) {
  return exec([kernel] {
    using enum KernelId;
    KernelInput input{kernel};
    has_config(kernel) ? draw_tables(input) : draw_queries(input);
    if (kernel == kUpdateTables) {
      add_flawless(input, &KernelInput::updates, list_of(12, cell_drawer(input, around)));
    } else if (kernel == kCopyBlocks) {
      draw_copies(input);
    } else if (kernel == kTopKToSlots32 || kernel == kTopKToSlots64) {
      draw_selections(input);
    } else if (kernel == kWriteEntries) {
      draw_batch(input);
      input.fp8_limit = one_of({0, 224, 16});
    } else if (kernel != kExpandTopK) {
      draw_batch(input);
      input.spare = one_of({0, 1, 40, kernel == kGatherEntries ? -1 : 2});
      if (kernel == kWriteKv || kernel == kWriteKvFp8) draw_writes(input);
    }
    return input;
  });
}

Gen<properties::History> cache_history() {
  return exec([] {
    const auto input = [] {
      return *kernel_input(
          properties::kernel_traits()[*number(0, std::ssize(properties::kernel_traits()) - 1)].id);
    };
    properties::History history{*config(), list_of(8, any_operation)};
    if (flag()) history.queue = {*number(0, properties::kMostQueuedOperations), any_bits()};
    history.kernel_inputs = list_of(2, input);
    return history;
  });
}

Gen<managers::History> manager_history() {
  return exec([] {
    // Long enough for any prompt with its output.
    const managers::Limits limits{*number(1, kLargest), *number(1, kMaxRequests),
                                  *number(64, kMaxModelLen), *number(1, kMaxModelLen)};
    return managers::History{limits, list_of(8, any_wish)};
  });
}

}  // namespace kvproof::tests::gen
